"""The estimate of a fit's memory, beside the measured peak of the whole command. It needs Linux.

Usage: measure_fit_memory.py KIND GENES CELLS [ENGINE [DRAWS]], where KIND is sparse or deep.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

# A child's peak starts at its parent's, so this process holds no counts until the command has ended.
SIMULATE = """
import sys, pyvalid
priors = {"mu_mu": {"sparse": -3.0, "deep": 1.2}[sys.argv[1]], "a_s": 10, "b_s": 10}
genes, cells = map(int, sys.argv[2:4])
pyvalid.simulate(genes=genes, cells=cells, spikes=0, regression=False, priors=priors).save(sys.argv[4])
"""


def main(kind: str, genes: str, cells: str, engine: str = "gibbs", draws: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        source, out = Path(folder, "counts.h5ad"), Path(folder, "fit.nc")
        subprocess.run([sys.executable, "-c", SIMULATE, kind, genes, cells, source], check=True)
        short = ["--draws", draws, *["--warmup", draws] * (engine != "vi")] if draws else []
        command = [sys.executable, "-m", "pyvalid", "fit", str(source), "--engine", engine, "--out", str(out), *short]
        cold = os.environ | {"XDG_CACHE_HOME": folder}  # Compiling takes memory too.
        with subprocess.Popen([*command, "--quiet"], stdout=subprocess.DEVNULL, env=cold) as process:
            usage = os.wait4(process.pid, 0)[2]

        import pyvalid
        from pyvalid.engines.memory import peak_memory

        fit = pyvalid.load_fit(out)
    estimate, _ = peak_memory(engine, fit.model, fit.counts, pyvalid.Settings(draws=int(draws) if draws else None))
    peak, share = usage.ru_maxrss * 1024, fit.counts.matrix.nnz / len(fit.counts.genes) / len(fit.counts.cells)
    print(
        f"{engine}, {fit.counts}, {share:.0%} above zero, {fit.draws.sizes['draw']} draws a chain: estimate "
        f"{estimate / 1e9:.2f} GB, peak {peak / 1e9:.2f} GB, ratio {estimate / peak:.2f}, {usage.ru_utime:.0f} CPU s"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
