"""Time and memory of compare and check-calls, from 100 to 1,000 paired subjects and from 50 to 500 levels."""

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

from ..bench import Bench, Figures
from ..studies import cells_of
from ..timing import on_one_core

_GENES, _CELLS, _GUIDES, _CONTROLS = 50, 30, 3, 12
_SIZES = {"subjects": (100, 1000), "levels": (50, 500)}
_COMMANDS = {"compare": ["--relabellings", 0], "check-calls": ["--sims", 2, "--splits", 1, "--no-plan"]}


def _study(bench: Bench, kind: str, size: int) -> anndata.AnnData:
    """Real cells drawn again and again, and thinned by a share that differs between genes and samples."""
    if kind == "subjects":
        samples = pd.DataFrame({"donor": np.repeat(range(size), 2), "condition": [*"AB"] * size})
    else:
        targets = ["control"] * _CONTROLS + [f"target {level}" for level in range(1, size) for _ in range(_GUIDES)]
        samples = pd.DataFrame({"donor": range(len(targets)), "condition": targets})
    rng, real = np.random.default_rng(bench.seeds[0]), cells_of(bench, "kang_cd4").data
    counts = real.X[:, np.argsort(-np.asarray(real.X.mean(axis=0)).ravel())[: 3 * _GENES : 3]].toarray().astype(int)
    sample = np.repeat(samples.index, _CELLS)
    shares = rng.uniform(0.6, 1, (len(samples), _GENES))[sample]
    drawn = rng.binomial(counts[rng.integers(len(counts), size=len(sample))], shares)
    obs = samples.iloc[sample].reset_index(drop=True).rename(index="cell{}".format)
    var = pd.DataFrame(index=[f"gene{number}" for number in range(_GENES)])
    return anndata.AnnData(sparse.csr_matrix(drawn, dtype=np.int32), obs=obs, var=var)


def measure(bench: Bench) -> Figures:
    rows = []
    for kind, sizes in bench.cases(_SIZES).items():
        for size in bench.size(sizes, (14,)):
            _study(bench, kind, size).write_h5ad(path := bench.folder / f"{kind}-{size}.h5ad")
            for command, more in _COMMANDS.items():
                line = [command, path, "--condition", "condition", "--subject", "donor", "--jobs", 1, "--quiet", *more]
                run = on_one_core(["-m", "pyvalid", *line, "--out", bench.folder / "out", "--force"])
                rows.append(
                    {"of": kind, "command": command, "size": size, "cpu_s": run.cpu_seconds, "gb": run.gigabytes}
                )
    yield pd.DataFrame(rows).set_index(["of", "command", "size"]).sort_index()
