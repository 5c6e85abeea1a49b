"""Time pyvalid beside real BASiCS, and rewrite the table in docs/methods/benchmarks.md, which states the method.

    .venv/bin/python scripts/benchmark.py DATA [CASE ...] [--write]

DATA holds grun2014/counts.h5ad, zeisel2015.h5ad and kang2018.h5ad. Run it on a quiet Linux machine.
"""

import math
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
from benchmark_commands import commands, others, refits
from scipy import sparse
from timing import CORES, Row, Timed, fit, timed

import bridge
import pyvalid
from pyvalid import Fit, Settings
from pyvalid.data.filters import filter_as_paper
from pyvalid.engines import gibbs
from pyvalid.engines.r import stock as basics
from pyvalid.models.simulation import Simulation

PAGE = Path(__file__).parents[1] / "docs" / "methods" / "benchmarks.md"
HEADER = "| Work | Reference | pyvalid | Ratio | Peak memory |\n|---|---|---|---|---|\n"
RECOMMENDED, KEPT = 20_000, 10_000
# The ESS of a perfectly tuned one-dimensional random walk, which BASiCS's steps for mu and delta are. A short run's
# tuning is unfinished, so its ESS scales up too low, and this is the least that we match where the run is short.
BEST_WALK_ESS = 0.23 * KEPT

PLAIN_NUMPYRO = """
import sys, jax, numpy, numpyro, pyvalid
numpyro.set_host_device_count(4)
from numpyro.infer import MCMC, NUTS
from pyvalid.models.basics.plain import plain_model
from pyvalid.posterior.convergence import Convergence
counts = pyvalid.read_counts(sys.argv[1])
model = pyvalid.Basics.from_options(spikes=True, regression=False, preset="paper")
run = MCMC(NUTS(lambda: plain_model(model, counts)), num_warmup=500, num_samples=1000, num_chains=4, progress_bar=False)
run.run(jax.random.key(0))
draws = run.get_samples(group_by_chain=True)
print(Convergence.of({name: numpy.asarray(draws[name]) for name in model.parameters}, min_ess=400).least_ess)
"""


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
    label: str, file: str, options: str, iterations: tuple[int, int], data: Path, scratch: Path
) -> Iterator[Row]:
    """``iterations`` are those of BASiCS's runs on one thread and on every core."""
    arguments = [data / file, *options.split(";")]
    default, ours = fit(scratch, *arguments)
    yield (
        f"{label}: default fit",
        "",
        f"{default.seconds:.1f} s, least ESS {ours.convergence.least_ess:.0f}",
        "",
        default.memory,
    )

    single, (threaded, theirs) = time_basics(ours, iterations[0], 1)[0], time_basics(ours, iterations[1], len(CORES))
    scale = RECOMMENDED / iterations[1]
    target, run = np.maximum(median_ess(theirs) * scale, BEST_WALK_ESS * (scale > 1)), default
    while (median_ess(ours) < target).any() or not ours.converged:
        shortfall = max(*(target / median_ess(ours)), 400 / ours.convergence.least_ess)
        draws = math.ceil(ours.draws.sizes["draw"] * shortfall * 1.02)
        run, ours = fit(scratch, *arguments, "--draws", draws)
    least = min(np.nanmin(ess) for ess in theirs.convergence.ess.values()) * scale
    by_least = ours.convergence.least_ess / run.seconds / (least / min(single, threaded))
    yield (
        f"{label}: time to match ({len(ours.counts.genes):,} x {len(ours.counts.cells):,})",
        f"BASiCS {threaded:,.0f} s on {len(CORES)} threads, {single:,.0f} s on its default of 1",
        f"{run.seconds:.1f} s, median ESS {median_ess(ours).min():,.0f} for {target.max():,.0f}",
        f"**{threaded / run.seconds:.0f}**, and {single / run.seconds:.0f} by default; {by_least:,.0f} by least ESS",
        run.memory,
    )


def paper_data(scratch: Path) -> list[object]:
    simulation = pyvalid.simulate(preset="paper", regression=False)
    path = replace(simulation, counts=filter_as_paper(simulation.counts).counts, truth={}).save(
        scratch / "paper.h5ad", force=True
    )
    return [path, "--preset", "paper", "--no-regression", "--no-filter"]


def paper(_: Path, scratch: Path) -> Iterator[Row]:
    arguments = paper_data(scratch)
    theirs = fit(scratch, *arguments, *"--engine basics --chains 1 --warmup 10000 --draws 1000 --thin 5".split())[0]
    for cache in ("empty", "warm"):
        run, ours = fit(scratch, *arguments, cache=scratch / "cache")
        result = f"{run.seconds:.1f} s, least ESS {ours.convergence.least_ess:,.0f}"
        reference = f"BASiCS {theirs.seconds:.1f} s for 15,000 iterations"
        yield f"Paper size, {cache} cache", reference, result, f"{theirs.seconds / run.seconds:.1f}", run.memory


def nuts(_: Path, scratch: Path) -> Iterator[Row]:
    arguments = paper_data(scratch)
    plain = timed(["-c", PLAIN_NUMPYRO, arguments[0]])
    run, ours = fit(scratch, *arguments, *"--engine nuts --warmup 500 --draws 1000".split())
    ratio, least = plain.seconds / run.seconds, ours.convergence.least_ess
    yield (
        "Paper size, `nuts`, 4 x (500 + 1,000)",
        f"plain NumPyro {plain.seconds:.0f} s, least ESS {float(plain.output):,.0f}",
        f"{run.seconds:.1f} s, least ESS {least:,.0f}",
        f"**{ratio:.1f}**; {ratio * least / float(plain.output):,.0f} by least ESS",
        run.memory,
    )


def droplets(scratch: Path, genes: int, cells: int) -> Path:
    priors = {"mu_mu": -2.95, "s2_mu": 1.5, "a_s": 10, "b_s": 10, "s2_beta": 0.05}
    simulation = pyvalid.simulate(genes=genes, cells=cells, spikes=0, batches=2, priors=priors)
    return simulation.save(scratch / "droplets.h5ad", force=True)


def large(_: Path, scratch: Path) -> Iterator[Row]:
    arguments = droplets(scratch, 5_000, 15_000), "--batch", "batch", "--no-filter"
    run, ours = fit(scratch, *arguments)
    zeros = 1 - ours.counts.matrix.nnz / np.prod(ours.counts.matrix.shape)
    result = (
        f"{run.seconds:.0f} s, {'' if ours.converged else 'not '}converged, least ESS {ours.convergence.least_ess:.0f}"
    )
    yield f"Simulated 5,000 x 15,000, no spike-ins ({zeros:.0%} zeros)", "", result, "", run.memory
    yield against_one_core("5,000 x 15,000", fit(scratch, *arguments, cores=CORES[:1])[0], run)


def against_one_core(size: str, one: Timed, every: Timed) -> Row:
    times = f"1 core: {one.seconds:.1f} s", f"{every.seconds:.1f} s"
    return f"{len(CORES)} cores, {size}", *times, f"{one.seconds / every.seconds:.2f}", ""


def awkward(_: Path, scratch: Path) -> Iterator[Row]:
    """One size of data three times: as UMIs, as deep reads, and with some genes seen in only two cells."""

    def run(simulation: Simulation) -> tuple[Timed, str]:
        path = simulation.save(scratch / "awkward.h5ad", force=True)
        run, ours = fit(scratch, path, "--no-filter")
        return run, f"{run.seconds:.1f} s, {'' if ours.converged else 'not '}converged"

    usual = pyvalid.simulate(genes=3_000, cells=300, spikes=40)
    reads = pyvalid.simulate(genes=3_000, cells=300, spikes=40, priors={"mu_mu": 8, "s2_mu": 4})
    matrix, rng = usual.counts.matrix.toarray(), np.random.default_rng(0)
    matrix[:300] = rng.permuted(np.pad(rng.geometric(0.3, (300, 2)), ((0, 0), (0, 298))), axis=1)
    rare = replace(usual, counts=replace(usual.counts, matrix=sparse.csr_array(matrix)), truth={})
    base, top = run(usual)[0], np.quantile(reads.counts.matrix.toarray(), 0.99)
    for label, simulation in {
        f"Read counts (1% over {top:,.0f})": reads,
        "A tenth of the genes in two cells": rare,
    }.items():
        other, result = run(simulation)
        ratio = f"{other.seconds / base.seconds:.1f} times the time"
        yield label, f"3,000 x 300 UMIs: {base.seconds:.1f} s", result, ratio, other.memory


def scaling(_: Path, scratch: Path) -> Iterator[Row]:
    def run(genes: int, cells: int, **how: Any) -> Timed:
        return fit(
            scratch, droplets(scratch, genes, cells), "--no-filter", "--draws", 500, cache=scratch / "cache", **how
        )[0]

    run(1_000, 1_000)
    base = run(1_000, 1_000)
    for label, size in {"genes": (10_000, 1_000), "cells": (1_000, 10_000)}.items():
        run(*size)
        more = run(*size)
        reference, ratio = f"1,000 x 1,000: {base.seconds:.1f} s, {base.memory}", more.seconds / base.seconds
        yield f"Ten times the {label}", reference, f"{more.seconds:.1f} s", f"{ratio:.1f} times the time", more.memory
    run(1_000, 10_000, cores=CORES[:1])
    yield against_one_core("1,000 x 10,000", run(1_000, 10_000, cores=CORES[:1]), more)


def sweep(data: Path, _: Path) -> Iterator[Row]:
    import jax

    for label, (file, where) in {
        "Grün 2i": ("grun2014/counts.h5ad", {"condition": "2i"}),
        "Kang CD4 T": ("kang2018.h5ad", {"cell_type": "CD4 T cells"}),
    }.items():
        counts = pyvalid.filter_counts(pyvalid.read_counts(data / file, where=where)).counts
        model, entries = pyvalid.Basics(counts.has_spikes).resolve(counts), np.prod(counts.matrix.shape)
        sample = partial(gibbs.sample, model, counts)
        sample(Settings(chains=1, warmup=60, draws=4))
        short, long = (_cpu_seconds(partial(sample, Settings(chains=1, warmup=n, draws=4))) for n in (60, 360))
        one_pass = jax.jit(lambda x, a, b: (x * jax.numpy.log1p(a[:, None] * b[None, :])).sum(axis=1))
        arrays = jax.device_put((counts.matrix.toarray().astype(float), *map(np.ones, counts.matrix.shape)))
        fused = min(_cpu_seconds(lambda: one_pass(*arrays).block_until_ready()) for _ in range(10)) / entries * 1e9  # noqa: B023
        ours = (long - short) / 300 / entries * 1e9
        yield f"{label}: a sweep, for each entry", f"one fused log pass: {fused:.2f} ns", f"{ours:.2f} ns", "", ""


def _cpu_seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


CASES: dict[str, Callable[[Path, Path], Iterator[Row]]] = {
    "grun": partial(
        time_to_match, "Grün 2i", "grun2014/counts.h5ad", "--where;condition=2i;--batch;batch", (1000, RECOMMENDED)
    ),
    "zeisel": partial(time_to_match, "Zeisel CA1", "zeisel2015.h5ad", "--where;cell_type=pyramidal CA1", (800, 800)),
    "kang": partial(
        time_to_match, "Kang CD4 T", "kang2018.h5ad", "--where;cell_type=CD4 T cells;--batch;donor", (120, 120)
    ),
    "large": large,
    "paper": paper,
    "nuts": nuts,
    "scaling": scaling,
    "sweep": sweep,
    "awkward": awkward,
    "commands": commands,
    "refits": refits,
    "others": others,
}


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
    for name in cases or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            for row in CASES[name](data, Path(scratch)):
                click.echo(" | ".join(row))
                if write:
                    rewrite([row])


if __name__ == "__main__":
    main()
