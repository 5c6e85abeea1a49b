"""The shifts that sensitivity finds by reweighting, beside those of real refits, in the plates of Grün et al.

For each default prior and block it prints the distance by both methods, and the gap: the root-mean-square difference
between the two methods' shifts of single genes, in posterior sds, with their Monte Carlo noise taken off.
The largest gap of any one gene includes that noise.
"""

import time

import numpy as np
import pandas as pd

import pyvalid

from ..bench import Bench, Figures
from ._shared import real


def measure(bench: Bench) -> Figures:
    path, options = real(bench, "Grün 2i")
    fit, results = pyvalid.fit(path, progress=False, **options), {}
    for name, replicates in {"reweighted": None, "refitted": 1}.items():
        start = time.process_time()
        results[name] = result = pyvalid.sensitivity(fit, replicates=replicates, jobs=1, progress=False)
        yield f"{name} in {time.process_time() - start:.1f} CPU s. {result.verdict}: {result.headline}"
    quick, slow = results.values()
    rows = {}
    for key, ours in quick.shifts.items():
        if key[2] in quick.main_blocks:
            theirs = slow.shifts[key]
            excess = (ours["shift"] - theirs["shift"]) ** 2 - ours["error"] ** 2 - theirs["error"] ** 2
            rows[key[1:]] = {
                "method": quick.methods[key[:2]],
                **{name: result.comparisons.loc[key, "distance"] for name, result in results.items()},
                "largest gap": (ours["shift"] - theirs["shift"]).abs().max(),
                "gap": np.sqrt(max(excess.mean(), 0)),
            }
    yield pd.DataFrame.from_dict(rows, orient="index").round(2).rename_axis(["prior", "block"])
