"""The estimates of the memory of fit and denoise, beside the measured peaks of the whole commands."""

from itertools import product

import anndata
import numpy as np
import pandas as pd

import pyvalid
from pyvalid import Basics, Counts, Fit, Run
from pyvalid.analysis.denoise import run as denoising
from pyvalid.engines.memory import peak_memory

from ..bench import Bench, Figures
from ..timing import timed
from ._shared import timed_fit

LOG_MEANS = {"sparse": -3.0, "deep": 1.2}
FITS: list[tuple[str, int, int, str, int | None]] = [
    ("sparse", 1000, 2000, "gibbs", None),
    ("sparse", 3200, 6400, "gibbs", None),
    ("deep", 1000, 2000, "gibbs", None),
    ("deep", 3200, 6400, "gibbs", 24),
    ("deep", 5000, 10_000, "gibbs", None),
    ("deep", 1000, 2000, "nuts", 10),
    ("deep", 3200, 6400, "vi", 50),
]
"""The kind of counts, the genes, the cells, the engine, and its draws if they are not the default."""


def _above_zero(counts: Counts) -> str:
    return f"{counts.matrix.nnz / np.prod(counts.matrix.shape):.0%} above zero"


def fits(bench: Bench) -> Figures:
    for kind, genes, cells, engine, draws in [("deep", 50, 50, "gibbs", 10)] if bench.brief else FITS:
        priors = {"mu_mu": LOG_MEANS[kind], "a_s": 10, "b_s": 10}
        simulation = pyvalid.simulate(genes=genes, cells=cells, spikes=0, regression=False, priors=priors)
        short = ["--draws", draws, *["--warmup", draws] * (engine != "vi")] if draws else []
        run, fit = timed_fit(
            bench, simulation.save(bench.folder / "counts.h5ad", force=True), "--engine", engine, *short
        )
        estimate = peak_memory(engine, fit.model, fit.counts, pyvalid.Settings(draws=draws))[0] / 1e9
        yield f"{engine}, {fit.counts}, {_above_zero(fit.counts)}: {run}, estimated {estimate:.2f} GB"


def denoise(bench: Bench) -> Figures:
    """With --out and --into, on sparse and deep counts of two sizes."""
    for (genes, cells), mean in product(bench.size([(1000, 2500), (2500, 10_000)], [(50, 100)]), (0.1, 2.0)):
        rng = np.random.default_rng(0)
        counts = Counts.from_arrays(rng.poisson(mean, (genes, cells)))
        model = Basics(spikes=False).resolve(counts)
        shapes = {name: value.shape for name, value in model.draw_prior(counts, rng).items()}
        draws = {name: rng.lognormal(0, 0.1, (2, 50, *shape)).astype(np.float32) for name, shape in shapes.items()}
        fit = Fit.from_arrays(draws, model, counts, Run(engine="made-up", seed=0, warmup=0, thin=1, seconds=0))
        path, into = fit.save(bench.folder / "made-up.nc", force=True), bench.folder / "into.h5ad"
        names = {"obs": pd.DataFrame(index=counts.cells), "var": pd.DataFrame(index=counts.genes)}
        anndata.AnnData(counts.matrix.T.tocsr(), **names).write_h5ad(into)
        options = ["--quiet", "--into", into, "--out", bench.folder / "denoised", "--force"]
        run, estimate = timed(["-m", "pyvalid", "denoise", path, *options]), denoising.peak_memory(fit, rates=True)
        yield f"{genes} x {cells}, {_above_zero(counts)}: {run.memory}, estimated {estimate / 1e9:.2f} GB"


def measure(bench: Bench) -> Figures:
    return bench.each({"fit": fits, "denoise": denoise})
