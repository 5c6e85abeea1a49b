"""Calls where condition B has more doublets or ambient RNA, less depth or fewer cells, or where half the genes rise."""

from collections.abc import Callable

from ..bench import Bench, Figures
from ..scoring import compared, score, totals
from ._spoiling import Tissue

LAYOUTS = {
    "CD4 T cells": ("kang_cd4", "CD4 T cells", False),
    "monocytes": ("kang_cd4", "CD14+ Monocytes", False),
    "B cells, paired": ("kang_cd4", "B cells", True),
}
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
    rows = []
    for layout, (study, kind, paired) in bench.size([*LAYOUTS.items()], [*LAYOUTS.items()][1:2]):
        for seed in bench.seeds:
            tissue = Tissue.planted(bench, study, kind, seed, paired=paired)
            usual = tissue.with_means()
            for name, spoil in bench.size([*bench.cases(ARTEFACTS).items()], [*bench.cases(ARTEFACTS).items()][-1:]):
                data = (tissue.with_means(0.5, one_way=True) if name == "one_way" else spoil(usual)).data
                for keep in (False, True)[: 1 + (name in UNAIDED)]:
                    result = compared(data, where={"cell_type": kind}, keep_artefacts=keep)
                    names = {"artefact": name + ", kept" * keep, "cells": layout}
                    rows += [names | {"test": test} | score(result[test]["call"], data.var[test]) for test in data.var]
    yield totals(rows, "test", "artefact", "cells")
    yield totals(rows, "test", "artefact")
