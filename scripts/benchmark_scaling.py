"""The benchmark's cases for those who tune the engines: how time grows, and awkward data. They are not published."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from timing import CORES, Row, Timed, fit, timed

import pyvalid
from pyvalid import Settings
from pyvalid.data.filters import filter_as_paper
from pyvalid.engines import gibbs
from pyvalid.models.simulation import Simulation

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


def paper_data(scratch: Path) -> list[object]:
    simulation = pyvalid.simulate(preset="paper", regression=False)
    path = replace(simulation, counts=filter_as_paper(simulation.counts).counts, truth={}).save(
        scratch / "paper.h5ad", force=True
    )
    return [path, "--preset", "paper", "--no-regression", "--no-filter"]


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
