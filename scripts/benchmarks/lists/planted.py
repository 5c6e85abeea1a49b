"""Residual calls where changes in variability were planted in real cells."""

from .. import planting
from ..bench import Bench, Figures
from ..scoring import compared, score, totals
from ..studies import KANG, planted_in


def measure(bench: Bench) -> Figures:
    rows = []
    for cells in planted_in(bench):
        names = {"pool": "Kang" if cells.study in KANG else "the others", "study": cells.study, "cells": cells.kind}
        for seed in bench.seeds:
            study = planting.variability(bench, cells, seed)
            rows.append(names | score(compared(study)["residual"]["call"], study.var["truth"]))
    yield from (totals(rows, *by) for by in (["study", "cells"], ["study"], ["pool"]))
