"""Calls where only five genes change in mean, beside PyDESeq2 and edgeR at the same threshold."""

import numpy as np

from .. import planting
from ..bench import Bench, Figures
from ..peers import mean_calls
from ..scoring import compared, score, totals
from ..studies import planted_in


def measure(bench: Bench) -> Figures:
    rows = []
    for cells in planted_in(bench):
        for seed in bench.seeds:
            study = planting.means(cells, seed, planting.expressed(cells, 5, np.random.default_rng([seed, 5])))
            for method, calls in {"compare": compared(study)["mean"]["call"], **mean_calls(bench, study)}.items():
                rows.append({"study": cells.study, "method": method} | score(calls, study.var["truth"]))
    yield totals(rows, "study", "method")
    yield totals(rows, "method")
