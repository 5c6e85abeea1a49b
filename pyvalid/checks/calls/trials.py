"""One trial of ``differential`` on two groups whose differences are known."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.analysis.calls import efdr as calls
from pyvalid.analysis.calls.changes import QUANTITIES
from pyvalid.analysis.differential.planted import Changes
from pyvalid.analysis.differential.result import Differential
from pyvalid.analysis.differential.run import differential
from pyvalid.analysis.draws import basics_model
from pyvalid.checks.repeats import Fitter
from pyvalid.data.counts import Counts
from pyvalid.models.basics.model import Basics
from pyvalid.models.model import Values
from pyvalid.posterior.fit import Fit

# Trials take their parameters from this many of the fit's draws in turn.
_DRAWS_KEPT = 16


@dataclass(frozen=True, eq=False)
class Trials:
    """The part of a fit that trials need, which is small enough to send to workers."""

    model: Basics
    counts: Counts
    draws: list[Values]
    changes: Changes
    cells: int
    fitter: Fitter
    options: Mapping[str, Any]
    """For ``differential``."""

    @classmethod
    def of(cls, fit: Fit, genes: int, rng: np.random.Generator, **rest: Any) -> Self:
        """Keep at most ``genes`` of the fit's genes, chosen at random."""
        kept = np.sort(rng.permutation(len(fit.counts.genes))[:genes])
        places = rng.integers(fit.flat("mu").shape[:2], size=(_DRAWS_KEPT, 2))
        draws = [_select(basics_model(fit), fit.values(*place), "gene", kept) for place in places]
        return cls(basics_model(fit), fit.counts.select(genes=kept), draws, **rest)

    def simulated(self, index: int, rng: np.random.Generator) -> dict[str, NDArray]:
        """Changes are planted in a posterior draw. Medians would be shrunk, and so easier than real genes."""
        size = len(self.counts.cells)
        original = self.draws[index % len(self.draws)]
        changed, planted = self.changes.plant(self.model, original, rng)
        groups = []
        for values in (changed, original):
            cells = np.sort(np.resize(rng.permutation(size), self.cells))
            empty, known = sparse.csr_array((len(self.counts.genes), self.cells)), self.counts
            like = Counts.from_arrays(empty, genes=known.genes, batch=known.batch[cells], molecules=known.molecules)
            groups.append(self.model.draw_counts(_select(self.model, values, "cell", cells), like, rng))
        result = self._compare(groups, rng)
        record = _record(result)
        for test in result.outcomes:
            quantity = QUANTITIES[test]
            first, second = changed[quantity.block], original[quantity.block]
            record[f"{test}_truth"] = np.log2(first / second) if quantity.is_ratio else first - second
            factors = planted["mean_fold" if test == "mean" else "dispersion_fold"].to_numpy()
            record[f"{test}_fold"] = np.maximum(factors, 1 / factors)
        return record | {"count": groups[1].matrix.mean(axis=1)}

    def split(self, index: int, rng: np.random.Generator) -> dict[str, NDArray]:
        """The real cells in two random halves, which share each batch equally."""
        order = np.lexsort([rng.random(len(self.counts.cells)), self.counts.batch_codes])
        return _record(self._compare([self.counts.select(cells=np.sort(order[half::2])) for half in (0, 1)], rng))

    def _compare(self, groups: list[Counts], rng: np.random.Generator) -> Differential:
        """Fit each group as the user would: with priors estimated from its own counts."""
        priors = self.model.priors
        estimated = {"c_min": None, "c_max": None, "constraint": None, "p_phi": np.mean(priors.p_phi)}
        estimated |= {"mu_mu": None} if isinstance(priors.mu_mu, np.ndarray) else {}
        model = replace(self.model, priors=priors.updated(estimated), unpinned=())
        first, second = (self.fitter.fit(model.resolve(counts), counts, rng) for counts in groups)
        # The default filter would have removed the rarest genes. Leaving them untested instead keeps the arrays' size.
        _, rare = calls.too_rare(np.minimum(calls.cells_seen(first), calls.cells_seen(second)))
        return differential(first, second, labels=("first", "second"), genes=self.counts.genes[~rare], **self.options)


def _select(model: Basics, values: Values, dim: str, kept: NDArray[np.intp]) -> Values:
    return {
        name: np.array(values[name][kept] if block.dims == (dim,) else values[name], dtype=float)
        for name, block in model.parameters.items()
    }


def _record(result: Differential) -> dict[str, NDArray]:
    record = {}
    for test, outcome in result.outcomes.items():
        record[f"{test}_called"] = outcome.calls.called
        record[f"{test}_change"] = outcome.table[outcome.quantity.change].to_numpy()
        record[f"{test}_prob"] = outcome.table["prob"].to_numpy()
        record[f"{test}_unmixed"] = (outcome.table["reason"] == calls.LOW_ESS).to_numpy()
    return record
