"""Calls where nothing was planted: in all 35 splits of Kang's donors, and in a split for each seed elsewhere."""

from collections.abc import Iterator
from itertools import combinations, islice

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..bench import Bench, Figures
from ..planting import as_study, split
from ..scoring import compared
from ..studies import KANG, Cells, planted_in


def _splits(bench: Bench, cells: Cells) -> Iterator[NDArray]:
    if cells.study not in KANG:
        return (split(cells, np.random.default_rng(seed)) for seed in bench.seeds)
    donor = pd.factorize(cells.data.obs["donor"])[0]
    return (np.isin(donor, four) for four in islice(combinations(range(1, 8), 4), bench.size(None, 1)))


def measure(bench: Bench) -> Figures:
    rows = []
    for cells in planted_in(bench):
        for in_b in _splits(bench, cells):
            result = compared(as_study(cells, cells.data.X, in_b, "none"))
            noisier = result.noise["call"].str.startswith("higher").sum()
            rows.append({"study": cells.study, **result.tests["called"].to_dict(), "overall noise": noisier})
    table = pd.DataFrame(rows).groupby("study", sort=False).agg(["count", "mean", "max"])
    yield table.stack(level=1).rename_axis(["study", "of the splits"])
