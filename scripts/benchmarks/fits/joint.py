"""The multi-sample model's joint draws under crosscheck against NUTS, audit and sbc, and a faulty engine's."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import pyvalid
from pyvalid.study.joint.engine import sample

from .. import planting
from ..bench import Bench, Figures
from ..scoring import QUIET
from ..studies import cells_of


def without_size_factors(model: Any, counts: pyvalid.Counts, settings: pyvalid.Settings) -> pyvalid.Fit:
    """A planted fault: an engine that gives every cell the same size."""
    faulty = replace(model, resolved=replace(model.fixed, factors=np.ones(len(counts.cells))))
    return replace(sample(faulty, counts, settings), model=model)


def measure(bench: Bench) -> Figures:
    """On 8 genes of the monocytes, under the priors learned from all of them."""
    verdicts, seed = {}, bench.seeds[0]
    counts = pyvalid.read_counts(planting.variability(bench, cells_of(bench, "kang_monocytes"), seed))
    genes = np.sort(np.random.default_rng(seed).choice(len(counts.genes), bench.size(8, 2), replace=False))
    model = pyvalid.MultiSample(subject="donor", condition="condition").resolve(counts).select(genes)
    counts, options = counts.select(genes=genes), {"model": model, "seed": seed, **QUIET}
    length: dict[str, Any] = bench.size({}, {"chains": 1, "warmup": 20, "draws": 20})
    nuts = pyvalid.fit(counts, engine="nuts", no_filter=True, min_ess=1000, **options, **length)
    engines = {"quadrature": (sample, 1000, 100), "planted fault": (without_size_factors, 100, 10)}
    for name, (engine, min_ess, sims) in engines.items():
        fit = pyvalid.fit(counts, engine=engine, no_filter=True, min_ess=min_ess, **options, **length)
        verdicts[name] = {
            "crosscheck": pyvalid.crosscheck(fit, nuts).verdict,
            "audit": pyvalid.audit(fit).verdict,
            "sbc": pyvalid.sbc(like=counts, engine=engine, sims=bench.size(sims, 1), **options).verdict,
        }
    yield pd.DataFrame(verdicts).rename_axis("check")
