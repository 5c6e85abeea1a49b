"""Residual calls in Kang's cells with paired donors, with 2 against 3, and with changes planted by thinning."""

from collections.abc import Callable

import anndata
import numpy as np

from .. import planting
from ..bench import Bench, Figures
from ..scoring import compared, score, totals
from ..studies import KANG, Cells, cells_of


def _five_donors(bench: Bench, cells: Cells, seed: int) -> anndata.AnnData:
    study, rng = planting.variability(bench, cells, seed), np.random.default_rng([seed, 5])
    sides = (np.unique(donors) for _, donors in study.obs.groupby("condition", observed=True)["donor"])
    kept = [rng.choice(donors, size, replace=False) for donors, size in zip(sides, (2, 3), strict=True)]
    return study[study.obs["donor"].isin(np.concatenate(kept))].copy()


LAYOUTS: dict[str, Callable[[Bench, Cells, int], anndata.AnnData]] = {
    "paired": lambda bench, cells, seed: planting.variability(bench, cells, seed, paired=True),
    "2_against_3": _five_donors,
    "thinning": lambda _, cells, seed: planting.thinned_variability(cells, seed),
}


def measure(bench: Bench) -> Figures:
    rows = []
    for layout, make in bench.cases(LAYOUTS).items():
        for name in KANG:
            for seed in bench.seeds:
                study = make(bench, cells_of(bench, name), seed)
                found = score(compared(study)["residual"]["call"], study.var["truth"])
                rows.append({"layout": layout, "study": name} | found)
    yield totals(rows, "layout", "study")
    yield totals(rows, "layout")
