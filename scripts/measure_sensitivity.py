"""Check the shifts that ``sensitivity`` finds by reweighting against those of real refits.

    python scripts/measure_sensitivity.py FIT.nc [FIT.nc ...]

For each default prior and block it prints the distance by both methods, and the gap: the root-mean-square difference
between the two methods' shifts of single genes, in posterior sds, with their Monte Carlo noise taken off.
The largest gap of any one gene includes that noise.
"""

import sys
import time

import numpy as np
import pandas as pd

import pyvalid


def compare(path: str) -> pd.DataFrame:
    fit, results = pyvalid.load_fit(path), {}
    for name, replicates in {"reweighted": None, "refitted": 1}.items():
        start = time.process_time()
        results[name] = result = pyvalid.sensitivity(fit, replicates=replicates, jobs=1, progress=False)
        print(f"{name} in {time.process_time() - start:.1f} CPU s. {result.verdict}: {result.headline}")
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
    return pd.DataFrame.from_dict(rows, orient="index")


if __name__ == "__main__":
    for path in sys.argv[1:]:
        print(path, compare(path).round(2).to_string(), sep="\n", flush=True)
