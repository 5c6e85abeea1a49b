"""Record chains from real BASiCS on simulated data, for machines that do not have it.

    python scripts/record_chains.py [NAME ...]

Each file holds its counts, priors, seed and versions. `example` takes about 17 core-minutes, and the rest about 1.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

import bridge
import pyvalid
from pyvalid.data.counts import Counts
from pyvalid.engines.fitting import find_engine
from pyvalid.engines.r.chains import data_in_r, using_r
from pyvalid.engines.settings import Settings
from pyvalid.models.model import Model

ROOT = Path(__file__).parents[1]
RECORDED = ROOT / "tests" / "recorded"

# What a user of BASiCS runs: every default, and saveRDS.
_DEFAULT_RUN = """function(counts, batch, spikes, seed, N, Thin, path) {
    data <- as_experiment(counts, batch, spikes)
    dimnames(data) <- list(paste0("gene_", seq_len(nrow(data))), paste0("cell_", seq_len(ncol(data))))
    set.seed(seed)
    chain <- BASiCS::BASiCS_MCMC(
        data, N = N, Thin = Thin, Burn = N / 2, Regression = TRUE, WithSpikes = !is.null(spikes), PrintProgress = FALSE
    )
    saveRDS(chain, path)
}"""


def paper_data() -> tuple[Model, Counts]:
    """The first paper's simulation and preprocessing: totals above 5, then cells with a count of both kinds."""
    simulation = pyvalid.simulate(preset="paper", regression=False, seed=0)
    counts = simulation.counts
    counts = counts.select(genes=counts.matrix.sum(axis=1) > 5, spikes=counts.spike_counts.sum(axis=1) > 5)
    return simulation.model, counts.select(
        cells=(counts.matrix.sum(axis=0) > 0) & (counts.spike_counts.sum(axis=0) > 0)
    )


def record(path: Path, engine: str, data: tuple[Model, Counts], settings: Settings) -> None:
    fit = find_engine(engine)(*data, settings)
    versions = fit.run.versions
    note = (
        f"This chain was recorded earlier from BASiCS {versions['BASiCS']} on R {versions['R']} "
        f"({fit.draws.sizes['chain']} x {fit.run.details['iterations']:,} iterations); R did not run now."
    )
    run = replace(fit.run, notes=(note, *fit.run.notes), details={**fit.run.details, "recorded": True})
    small = {name: fit.draws[name].values.astype(np.float32) for name in fit.model.parameters}
    fit = pyvalid.Fit.from_arrays(small, fit.model, fit.counts, run)
    fit.save(path, force=True)
    click.echo(f"{path.relative_to(ROOT)}: {path.stat().st_size / 1e6:.2f} MB\n{fit}\n{fit.convergence.table()}")


def default_data(**options: Any) -> tuple[Model, Counts]:
    """What ``pyvalid simulate`` gives, less any gene with no counts."""
    simulation = pyvalid.simulate(**options)
    return simulation.model, simulation.counts.select(genes=simulation.counts.matrix.sum(axis=1) > 0)


def small_data(**options: Any) -> tuple[Model, Counts]:
    return default_data(genes=40, cells=24, batches=2, **options)


def save_default_chain(path: Path, counts: Counts, *, seed: int, iterations: int, thin: int) -> None:
    """Run BASiCS as its users do, on simulated counts, and save the BASiCS_Chain."""
    with using_r():
        data = data_in_r(counts, spikes=counts.has_spikes)
        bridge.call(_DEFAULT_RUN, **data, seed=seed, N=iterations, Thin=thin, path=str(path))


def _small(name: str, engine: str, **options: Any) -> None:
    record(RECORDED / f"{name}.nc", engine, small_data(**options), Settings(chains=1, draws=600, thin=40, seed=0))


RECORDINGS: dict[str, Callable[[], None]] = {
    # phi needs millions of iterations to reach an ESS of 400.
    "example": lambda: record(
        ROOT / "pyvalid/checks/validate/example.nc",
        "basics",
        paper_data(),
        Settings(warmup=26_000, draws=600, thin=2_600),
    ),
    "paper_length": lambda: record(
        RECORDED / "paper_length.nc", "basics", paper_data(), Settings(chains=1, warmup=10_000, draws=1_000, thin=5)
    ),
    "regression": partial(_small, "regression", "basics"),
    # On the small data the regression's departure is within the margin. On these it is not.
    "steep_trend": lambda: record(
        RECORDED / "steep_trend.nc", "basics", default_data(), Settings(chains=1, warmup=5_000, draws=400, thin=20)
    ),
    "no_spikes": partial(_small, "no_spikes", "basics", spikes=0, regression=False),
    "no_spikes_regression": partial(_small, "no_spikes_regression", "basics", spikes=0),
    "patched_half": partial(_small, "patched_half", "basics-patched", regression=False, contamination=0.5),
    "chain": lambda: save_default_chain(RECORDED / "chain.rds", small_data()[1], seed=0, iterations=8_000, thin=40),
}


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(RECORDINGS)))
def main(names: tuple[str, ...]) -> None:
    for name in names or RECORDINGS:
        RECORDINGS[name]()


if __name__ == "__main__":
    main()
