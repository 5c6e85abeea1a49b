"""The most memory that a fit by a JAX engine will take, worked out before it starts."""

import math
from typing import TYPE_CHECKING

from pyvalid.data.counts import Counts
from pyvalid.engines import CHAINS
from pyvalid.models.model import Model
from pyvalid.support.memory import require_memory

if TYPE_CHECKING:
    from pyvalid.engines.settings import Settings

# Bytes that Python, JAX and compiling a sampler take, whatever the data. Compiling a gradient takes more.
_LIBRARIES, _GRADIENT = 0.87e9, 0.08e9
SHARED = _LIBRARIES + _GRADIENT
"""The most of an estimate that several fits in one process share."""
# Bytes for each count above zero: in the Counts, and in the copies made while it is read and arranged.
_KEPT, _IN_PASSING = 12, 28
# A run to convergence seldom holds more than this many draws for each unit of ESS.
_DRAWS_PER_ESS = 10
# Draws are copied a block at a time as a run grows, and a stretch at a time as they arrive.
_COPIES = 1.4
# The size taken for a dim that has no labels, such as the coefficients of a trend.
_UNLABELLED = 12


def peak_memory(engine: str, model: Model, counts: Counts, settings: "Settings") -> tuple[float, float]:
    """Bytes at the peak of the whole process, and those of the draws among them."""
    chains, labels = settings.chains or CHAINS, model.labels(counts)
    one_draw = sum(
        # gibbs keeps the genes in single precision, and vi everything.
        (4 if engine == "vi" or (engine == "gibbs" and "gene" in block.dims) else 8)
        * math.prod(len(labels[dim]) if dim in labels else _UNLABELLED for dim in block.dims)
        for block in model.parameters.values()
    )
    draws = _COPIES * one_draw * chains * (settings.draws or max(50, _DRAWS_PER_ESS * settings.min_ess / chains))
    gradients = 0 if engine == "gibbs" else min(chains, settings.workers)
    held = _LIBRARIES + _GRADIENT * bool(gradients) + model.working_memory(counts, gradients)
    # The copies of the counts are gone before there are any draws.
    return held + _KEPT * counts.matrix.nnz + max(_IN_PASSING * counts.matrix.nnz, draws), draws


def require_fit_memory(engine: str, model: Model, counts: Counts, settings: "Settings") -> None:
    """Refuse a fit that this machine, container, cluster job or worker cannot hold."""
    peak, draws = peak_memory(engine, model, counts, settings)
    advice = "Keep fewer genes (`min_detected`) or cells (`where`)."
    if draws > peak / 2:
        advice = f"Most of that is the draws: store fewer `draws`, with `thin` for a long run. Or {advice.lower()}"
    require_memory(peak, f"A fit of {len(counts.genes):,} genes in {len(counts.cells):,} cells", advice)
