"""In each study with its real condition: the calls, and any prob over 0.99 beside an interval that holds 0."""

import pandas as pd

from ..bench import Bench, Figures
from ..scoring import compared
from ..studies import DESIGNS, path_of


def measure(bench: Bench) -> Figures:
    designs = {name: (name, design) for name, design in DESIGNS.items()}
    designs["tms_liver_by_sex"] = "tms_liver", DESIGNS["tms_liver"] | {"adjust": "sex"}
    rows = {}
    for name, (study, design) in bench.cases(designs).items():
        result = compared(path_of(bench, study), **design)
        for test in ("mean", "dispersion", "residual"):
            sure = (table := result[test])[table["prob"] > 0.99]
            holding = sure[(sure["low"] <= 0) & (sure["high"] >= 0)]
            rows[name, test] = len(result.called(test)), len(sure), len(holding), " ".join(holding.index[:3])
    columns = ["calls", "prob over 0.99", "whose interval holds 0", "such as"]
    yield pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows, names=["study", "test"]), columns)
