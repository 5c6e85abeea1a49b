"""A contrast of two levels that are not the reference, and a numeric condition, with changes planted in real cells."""

import anndata
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .. import classes
from ..bench import Bench, Figures
from ..scoring import compared, score, totals
from ..studies import cells_of

_STUDIES = {"kang_cd4": None, "kang_monocytes": None, "onek1k_40": "cd4nc"}

type Planted = tuple[NDArray, NDArray, NDArray, dict]
"""Each cell's condition, the (cell, gene) log folds, each gene's right call, and the options of ``compare``."""


def _contrast(data: anndata.AnnData, rng: np.random.Generator) -> Planted:
    """A gene changes in B, in C or in both, and only the first two are changes in B - C."""
    level = classes.dealt(data.obs["donor"], [*"BCA"], rng)[:, None]
    pattern, sign = classes.patterns(data, 3, rng), rng.choice([-1, 1], data.n_vars)
    changed = ((level == "B") & np.isin(pattern, [0, 2])) | ((level == "C") & np.isin(pattern, [1, 2]))
    truth = np.where(
        np.isin(pattern, [0, 1]), np.where((pattern == 0) == (sign > 0), "higher in B", "higher in C"), "none"
    )
    return level[:, 0], changed * sign * np.log(classes.FOLD), truth, {"contrast": "B - C"}


def _numeric(data: anndata.AnnData, rng: np.random.Generator) -> Planted:
    """Donors have one of four doses, and a gene changes 3-fold over the default step, which is twice their sd."""
    dose = classes.dealt(data.obs["donor"], [0.0, 1.0, 2.0, 3.0], rng)
    slope = (classes.patterns(data, 2, rng) >= 0) * rng.choice([-1, 1], data.n_vars) * np.log(classes.FOLD) / 2.2
    truth = np.select([slope > 0, slope < 0], ["higher in high condition", "higher in low condition"], "none")
    return dose, np.outer(dose, slope), truth, {"per": 2.2}


def measure(bench: Bench) -> Figures:
    rows = []
    for study, kind in [*_STUDIES.items()][: bench.size(None, 1)]:
        real = classes.some_genes(cells_of(bench, study, kind).data)
        planters = classes.planters_of(real)
        for design, plant in bench.cases({"contrast": _contrast, "numeric": _numeric}).items():
            for seed in bench.seeds:
                rng, data = np.random.default_rng(seed), real.copy()
                condition, log_fold, truth, options = plant(data, rng)
                data.obs = data.obs[["donor"]].assign(condition=condition)
                for test, planted in {
                    "mean": classes.with_means(data, log_fold, rng),
                    "residual": classes.with_variability(data, planters, log_fold, rng),
                }.items():
                    calls = compared(planted, **options).group().outcomes[test].table["call"]
                    found = score(calls, pd.Series(truth, data.var_names))
                    rows.append({"design": design, "test": test, "study": study} | found)
    yield totals(rows, "design", "test", "study").sort_index()
    yield totals(rows, "design", "test")
