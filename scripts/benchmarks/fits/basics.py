"""The time of fit beside that of real BASiCS, as rows of docs/methods/benchmarks.md, which states the method."""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

import bridge
import pyvalid
from pyvalid import Fit, Settings
from pyvalid.engines.r import stock as basics
from pyvalid.models.simulation import Simulation

from ..bench import Bench, Figures
from ..timing import CORES, Timed
from ._shared import REAL, droplets, flags, paper_data, real, row, timed_fit, used_cache

RECOMMENDED, KEPT = 20_000, 10_000
# The ESS of a perfectly tuned one-dimensional random walk, which BASiCS's steps for mu and delta are. A short run's
# tuning is unfinished, so its ESS scales up too low, and this is the least that we match where the run is short.
BEST_WALK_ESS = 0.23 * KEPT


def median_ess(fit: Fit) -> np.ndarray:
    return np.array([np.nanmedian(fit.convergence.ess[name]) for name in ("mu", "delta")])


def time_basics(ours: Fit, iterations: int, threads: int) -> tuple[float, Fit]:
    """Seconds of BASiCS's recommended run, from R's start-up, its fixed cost and its cost for each iteration."""
    bridge.shut_down()
    began = time.perf_counter()
    bridge.call("function(threads) { options(Ncpus = threads); TRUE }", threads=threads)
    shortest = basics.sample(ours.model, ours.counts, Settings(chains=1, warmup=8, draws=4, thin=2))
    fixed = time.perf_counter() - began
    run = basics.sample(
        ours.model, ours.counts, Settings(chains=1, warmup=iterations // 2, draws=iterations // 4, thin=2)
    )
    each = (run.run.details["mcmc_seconds"][0] - shortest.run.details["mcmc_seconds"][0]) / (iterations - 16)
    bridge.shut_down()
    return fixed + each * (RECOMMENDED - 16), run


def again(bench: Bench, like: Fit, *arguments: object, cores: Sequence[int] = CORES) -> tuple[Timed, Fit]:
    """A fit on a machine that has made one of other data, with the model of ``like``."""
    variant = like.model.describe()
    with used_cache(bench, spikes=variant["spikes"], regression=variant["regression"]) as cache:
        return timed_fit(bench, *arguments, cache=cache, cores=cores)


def columns(reference: float, later: Timed, first: Timed) -> tuple[str, str, str]:
    """Our times, their ratios to the reference and the memory. In brackets are those of a machine's very first fit."""
    digits = int(reference < 20 * later.seconds)
    ratios = f"**{reference / later.seconds:,.{digits}f}** ({reference / first.seconds:,.{digits}f})"
    return f"{later.seconds:.1f} s ({first.seconds:.1f} s), {later.cpu_seconds:.1f} CPU s", ratios, later.memory


def time_to_match(
    bench: Bench, label: str, arguments: Sequence[object], iterations: int, cores: Sequence[int] = CORES
) -> Figures:
    """BASiCS runs for ``iterations``, with a thread for each of ``cores``."""
    first, ours = timed_fit(bench, *arguments, cores=cores)
    seconds, theirs = time_basics(ours, iterations, len(cores))
    scale = RECOMMENDED / iterations
    target = np.maximum(median_ess(theirs) * scale, BEST_WALK_ESS * (scale > 1))
    run, longer = None, list[object]()
    while not bench.brief and ((median_ess(ours) < target).any() or not ours.converged):
        shortfall = max(*(target / median_ess(ours)), 400 / ours.convergence.least_ess)
        draws = math.ceil(ours.draws.sizes["draw"] * shortfall * 1.02)
        run, ours = again(bench, ours, *arguments, *(longer := ["--draws", draws]), cores=cores)
    if run is None:
        run = again(bench, ours, *arguments, cores=cores)[0]
    else:
        first = timed_fit(bench, *arguments, *longer, cores=cores)[0]
    work = f"`fit`, {label} ({len(ours.counts.genes):,} genes x {len(ours.counts.cells):,} cells)"
    yield row(work, f"BASiCS: {seconds:,.0f} s", *columns(seconds, run, first))


def on_real(label: str, iterations: int, bench: Bench) -> Figures:
    path, options = real(bench, label)
    return time_to_match(bench, label, [path, *flags(options)], iterations)


def small_plate(bench: Bench) -> Figures:
    """The first 40 serum cells of Grün et al., and 6,000 of their genes at random."""
    counts = pyvalid.read_counts(bench.data / REAL["Grün 2i"][0], where={"condition": "serum"})
    counts = pyvalid.filter_counts(counts.select(cells=np.arange(40))).counts
    genes = np.random.default_rng(0).choice(len(counts.genes), bench.size(6_000, 50), replace=False)
    path = Simulation(counts.select(genes=np.sort(genes)), {}, pyvalid.Basics()).save(
        bench.folder / "plate.h5ad", force=True
    )
    return time_to_match(bench, "a small plate on one core", [path], 1000, CORES[:1])


def paper(bench: Bench) -> Figures:
    arguments, length = paper_data(bench), bench.size(1000, 10)
    stock = {"engine": "basics", "chains": 1, "warmup": 10 * length, "draws": length, "thin": 5}
    theirs = timed_fit(bench, *arguments, *flags(stock))[0]
    first, ours = timed_fit(bench, *arguments)
    times = columns(theirs.seconds, again(bench, ours, *arguments)[0], first)
    yield row("`fit`, the paper's size (98 x 47)", f"BASiCS: {theirs.seconds:.1f} s", *times)


def large(bench: Bench) -> Figures:
    genes, cells = bench.size((5_000, 15_000), (200, 200))
    with used_cache(bench, spikes=False) as cache:
        run, ours = timed_fit(bench, droplets(bench, genes, cells), "--batch", "batch", "--no-filter", cache=cache)
    result = f"{run.seconds:.0f} s, {'' if ours.converged else 'not '}converged"
    yield row(f"`fit`, simulated droplets ({genes:,} x {cells:,})", "", result, "", run.memory)


CASES: dict[str, Callable[[Bench], Figures]] = {
    "grun": partial(on_real, "Grün 2i", 1000),
    "zeisel": partial(on_real, "Zeisel CA1", 800),
    "kang": partial(on_real, "Kang CD4 T", 120),
    "plate": small_plate,
    "paper": paper,
    "large": large,
}


def measure(bench: Bench) -> Figures:
    return bench.each(CASES)
