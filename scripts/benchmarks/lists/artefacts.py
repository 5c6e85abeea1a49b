"""Calls where condition B has more doublets or ambient RNA, less depth or fewer cells, or where half the genes rise."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product

import numpy as np

from ..bench import Bench, Figures
from ..scoring import compared, score, totals
from ._spoiling import KINDS, Tissue

LAYOUTS = [*product(KINDS, (False, True))]
"""A cell type, and whether the study is paired."""
ARTEFACTS: dict[str, Callable[[Tissue], Tissue]] = {
    "clean": lambda tissue: tissue,
    "doublets": lambda tissue: tissue.with_foreign(0.01, 0.05),
    "doublets_no_types": lambda tissue: tissue.with_foreign(0.01, 0.05).alone(),
    "wrong_labels": lambda tissue: tissue.with_foreign(0.01, 0.05, alone=True),
    "ambient": lambda tissue: tissue.with_ambient(0.02, 0.1),
    "uneven_ambient": lambda tissue: tissue.with_ambient(0.02, 0.1, fragility=0.7),
    "shallow": Tissue.shallow,
    "few_cells": Tissue.with_few_cells,
    "one_way": lambda tissue: tissue,
    "three_together": lambda tissue: tissue.with_foreign(0.01, 0.05).with_ambient(0.02, 0.1).shallow(),
    "severe": lambda tissue: tissue.with_foreign(0.02, 0.15).with_ambient(0.05, 0.25),
}
# These are also run with no allowance, to show what it costs and what it is worth.
UNAIDED = ("clean", "doublets", "ambient")


def measure(bench: Bench) -> Figures:
    rows, cases = [], [*bench.cases(ARTEFACTS).items()]
    for (kind, paired), seed in product(bench.size(LAYOUTS, LAYOUTS[-2:-1]), bench.seeds):
        tissue = Tissue.planted(bench, "kang_cd4", kind, seed, paired=paired)
        usual, one_way = tissue.with_means(), tissue.with_means(0.5, one_way=True)
        for name, spoil in bench.size(cases, cases[-1:]):
            # Each case draws afresh, so that it gives the same figures when it is run alone.
            data = spoil(replace(one_way if name == "one_way" else usual, rng=np.random.default_rng([seed, 23]))).data
            truths = {"mean": data.var["mean"], "residual": data.var["residual"], "dispersion": data.var["residual"]}
            for keep in (False, True)[: 1 + (name in UNAIDED)]:
                result = compared(data, where={"cell_type": kind}, keep_artefacts=keep)
                names = {"artefact": name + ", kept" * keep, "cells": kind + ", paired" * paired}
                rows += [names | {"test": test} | score(result[test]["call"], truth) for test, truth in truths.items()]
    yield totals(rows, "test", "artefact", "cells")
    yield totals(rows, "test", "artefact")
