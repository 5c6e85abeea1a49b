"""Time pyvalid beside real BASiCS, and rewrite the table in docs/methods/benchmarks.md, which states the method.

    .venv/bin/python scripts/benchmark_basics.py DATA [CASE ...] [--write]

DATA holds grun2014/counts.h5ad, zeisel2015.h5ad and kang2018.h5ad. Run it on a quiet Linux machine. With no CASE it
runs those of the table. The others are for tuning the engines, and are only printed.
"""

import math
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import click
import numpy as np
from benchmark_commands import against_a_fit, commands, refits, with_r
from benchmark_scaling import awkward, droplets, nuts, paper_data, scaling, sweep
from timing import CORES, Row, fit

import bridge
import pyvalid
from pyvalid import Fit, Settings
from pyvalid.engines.r import stock as basics
from pyvalid.models.simulation import Simulation

PAGE = Path(__file__).parents[1] / "docs" / "methods" / "benchmarks.md"
HEADER = "| Work | Reference | pyvalid | Times faster | Peak memory |\n|---|---|---|---|---|\n"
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


def time_to_match(
    label: str, arguments: Sequence[object], iterations: int, scratch: Path, cores: Sequence[int] = CORES
) -> Iterator[Row]:
    """BASiCS runs for ``iterations``, with a thread for each of ``cores``."""
    run, ours = fit(scratch, *arguments, cores=cores)
    seconds, theirs = time_basics(ours, iterations, len(cores))
    scale = RECOMMENDED / iterations
    target = np.maximum(median_ess(theirs) * scale, BEST_WALK_ESS * (scale > 1))
    while (median_ess(ours) < target).any() or not ours.converged:
        shortfall = max(*(target / median_ess(ours)), 400 / ours.convergence.least_ess)
        draws = math.ceil(ours.draws.sizes["draw"] * shortfall * 1.02)
        run, ours = fit(scratch, *arguments, "--draws", draws, cores=cores)
    work = f"`fit`, {label} ({len(ours.counts.genes):,} genes x {len(ours.counts.cells):,} cells)"
    yield work, f"BASiCS: {seconds:,.0f} s", f"{run.seconds:.1f} s", f"**{seconds / run.seconds:.0f}**", run.memory


def real(label: str, file: str, options: str, iterations: int, data: Path, scratch: Path) -> Iterator[Row]:
    return time_to_match(label, [data / file, *options.split(";")], iterations, scratch)


def small_plate(data: Path, scratch: Path) -> Iterator[Row]:
    """The first 40 serum cells of Grün et al., and 6,000 of their genes at random."""
    counts = pyvalid.read_counts(data / "grun2014/counts.h5ad", where={"condition": "serum"})
    counts = pyvalid.filter_counts(counts.select(cells=np.arange(40))).counts
    counts = counts.select(genes=np.sort(np.random.default_rng(0).choice(len(counts.genes), 6_000, replace=False)))
    path = Simulation(counts, {}, pyvalid.Basics()).save(scratch / "plate.h5ad")
    return time_to_match("a small plate on one core", [path], 1000, scratch, CORES[:1])


def paper(_: Path, scratch: Path) -> Iterator[Row]:
    arguments = paper_data(scratch)
    theirs = fit(scratch, *arguments, *"--engine basics --chains 1 --warmup 10000 --draws 1000 --thin 5".split())[0]
    cold, warm = (fit(scratch, *arguments, cache=scratch / "cache")[0] for _ in range(2))
    times = f"BASiCS: {theirs.seconds:.1f} s", f"{cold.seconds:.1f} s, and {warm.seconds:.1f} s once compiled"
    yield "`fit`, the paper's size (98 x 47)", *times, f"{theirs.seconds / cold.seconds:.1f}", cold.memory


def large(_: Path, scratch: Path) -> Iterator[Row]:
    run, ours = fit(scratch, droplets(scratch, 5_000, 15_000), "--batch", "batch", "--no-filter")
    result = f"{run.seconds:.0f} s, {'' if ours.converged else 'not '}converged"
    yield "`fit`, simulated droplets (5,000 x 15,000)", "", result, "", run.memory


type Case = Callable[[Path, Path], Iterator[Row]]

PUBLISHED: dict[str, Case] = {
    "grun": partial(real, "Grün 2i", "grun2014/counts.h5ad", "--where;condition=2i;--batch;batch", 1000),
    "zeisel": partial(real, "Zeisel CA1", "zeisel2015.h5ad", "--where;cell_type=pyramidal CA1", 800),
    "kang": partial(real, "Kang CD4 T", "kang2018.h5ad", "--where;cell_type=CD4 T cells;--batch;donor", 120),
    "plate": small_plate,
    "paper": paper,
    "large": large,
    "commands": commands,
    "refits": refits,
    "checks": against_a_fit,
    "with-r": with_r,
}
CASES: dict[str, Case] = PUBLISHED | {"nuts": nuts, "scaling": scaling, "sweep": sweep, "awkward": awkward}


def rewrite(rows: list[Row]) -> None:
    """Replace the rows that were measured, and keep the others."""
    before, table = PAGE.read_text().split(HEADER)
    old, _, after = table.partition("\n\n")
    lines = {line.split("|")[1].split("(")[0].strip(): line for line in old.splitlines() if line}
    lines |= {row[0].split("(")[0].strip(): f"| {' | '.join(row)} |" for row in rows}
    PAGE.write_text(before + HEADER + "\n".join(lines.values()) + "\n\n" + after)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--write", is_flag=True, help="Put the results in docs/methods/benchmarks.md.")
def main(data: Path, cases: tuple[str, ...], write: bool) -> None:
    for name in cases or PUBLISHED:
        with tempfile.TemporaryDirectory() as scratch:
            for row in CASES[name](data, Path(scratch)):
                click.echo(" | ".join(row))
                if write and name in PUBLISHED:
                    rewrite([row])


if __name__ == "__main__":
    main()
