"""A CRISPR screen with guides as the subjects: its known effects, and its control guides split in two."""

import numpy as np
import pandas as pd

from .. import classes
from ..bench import Bench, Figures
from ..scoring import compared
from ..studies import path_of, read

_CONTROL = "non-targeting"


def measure(bench: Bench) -> Figures:
    data = read(path_of(bench, "papalexi_crispr"))
    if bench.brief:
        data = data[data.obs["target"].isin([_CONTROL, "STAT1", "JAK2", "IFNGR1"])].copy()
    table = compared(data, condition="target", subject="guide", reference=_CONTROL)["mean"]
    known = table["contrast"].isin([f"{target} against {_CONTROL}" for target in ("STAT1", "JAK2", "IFNGR1")])
    yield table[known].loc[["STAT1", "PSMB9", "UBE2L6"], ["contrast", "log2_fold_change", "prob", "call"]]

    controls, calls = data[data.obs["target"] == _CONTROL].copy(), []
    for seed in bench.seeds:
        controls.obs["condition"] = classes.dealt(controls.obs["guide"], [*"AB"], np.random.default_rng(seed))
        calls.append(compared(controls, subject="guide").tests["called"])
    yield f"Calls between halves of the {controls.obs['guide'].nunique()} control guides, in {len(calls)} splits:"
    yield pd.concat(calls, axis=1).agg(["mean", "max"], axis=1)
