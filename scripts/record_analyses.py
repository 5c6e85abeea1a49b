"""Record small fits and real BASiCS's analyses of their draws, for machines that do not have it.

    python scripts/record_analyses.py

It takes about a minute, and rewrites tests/analysis/recorded/.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import bridge
import pyvalid
from pyvalid import Fit
from pyvalid.analysis.differential.planted import CONDITIONS

RECORDED = Path(__file__).parents[1] / "tests" / "analysis" / "recorded"
# Without spike-ins, half of the genes have a mean below 1, which BASiCS's offset leaves out.
CASES: dict[str, dict[str, Any]] = {
    "plate": {"spikes": 4, "batches": 3, "regression": True},
    "droplet": {"spikes": 0, "batches": 1, "regression": False, "priors": {"mu_mu": 1.0}},
}


def analyses_in_basics(first: Fit, second: Fit) -> dict[str, Any]:
    counts = first.counts
    with tempfile.TemporaryDirectory() as folder:
        chains = {name: f"{folder}/{name}.rds" for name in ("first", "second")}
        for fit, path in zip((first, second), chains.values(), strict=True):
            pyvalid.convert(fit, path, draws=0)
        return bridge.call(
            Path(__file__).with_name("basics_analyses.R").read_text(),
            **chains,
            counts=counts.matrix.toarray(),
            spike_counts=counts.spike_counts if counts.has_spikes else None,
        )


def main() -> None:
    RECORDED.mkdir(exist_ok=True)
    for case, options in CASES.items():
        groups = pyvalid.simulate_groups(genes=24, cells=48, changed=0.25, **options)
        settings = {"regression": options["regression"], "chains": 2, "draws": 30, "thin": 5, "filter_by": "condition"}
        fits = [
            pyvalid.fit(groups, where={"condition": condition}, seed=seed, progress=False, **settings)
            for seed, condition in enumerate(CONDITIONS)
        ]
        for fit, condition in zip(fits, CONDITIONS, strict=True):
            fit.save(RECORDED / f"{case}-{condition}.nc", force=True)
        (RECORDED / f"{case}.json").write_text(json.dumps(analyses_in_basics(*fits), default=np.ndarray.tolist) + "\n")


if __name__ == "__main__":
    main()
