"""For those who tune the engines: NUTS beside plain NumPyro, how time grows, awkward data, and one sweep."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

import pyvalid
from pyvalid import Settings
from pyvalid.engines import gibbs
from pyvalid.models.simulation import Simulation

from ..bench import Bench, Figures
from ..timing import CORES, Timed, timed
from ._shared import PLATES_AND_DROPLETS, droplets, paper_data, real, row, timed_fit

PLAIN_NUMPYRO = """
import sys, jax, numpy, numpyro, pyvalid
numpyro.set_host_device_count(4)
from numpyro.infer import MCMC, NUTS
from pyvalid.models.basics.plain import plain_model
from pyvalid.posterior.convergence import Convergence
counts, n = pyvalid.read_counts(sys.argv[1]), int(sys.argv[2])
model = pyvalid.Basics.from_options(spikes=True, regression=False, preset="paper")
run = MCMC(NUTS(lambda: plain_model(model, counts)), num_warmup=n // 2, num_samples=n, num_chains=4, progress_bar=False)
run.run(jax.random.key(0))
draws = run.get_samples(group_by_chain=True)
print(Convergence.of({name: numpy.asarray(draws[name]) for name in model.parameters}, min_ess=400).least_ess)
"""


def nuts(bench: Bench) -> Figures:
    arguments, draws = paper_data(bench), bench.size(1000, 10)
    plain = timed(["-c", PLAIN_NUMPYRO, arguments[0], draws])
    run, ours = timed_fit(bench, *arguments, "--engine=nuts", "--warmup", draws // 2, "--draws", draws)
    ratio, least = plain.seconds / run.seconds, ours.convergence.least_ess
    yield row(
        f"Paper size, `nuts`, 4 x ({draws // 2} + {draws:,})",
        f"plain NumPyro {plain.seconds:.0f} s, least ESS {float(plain.output):,.0f}",
        f"{run.seconds:.1f} s, least ESS {least:,.0f}",
        f"**{ratio:.1f}**; {ratio * least / float(plain.output):,.0f} by least ESS",
        run.memory,
    )


def awkward(bench: Bench) -> Figures:
    """One size of data three times: as UMIs, as deep reads, and with some genes seen in only two cells."""

    def run(simulation: Simulation) -> tuple[Timed, str]:
        path = simulation.save(bench.folder / "awkward.h5ad", force=True)
        run, ours = timed_fit(bench, path, "--no-filter")
        return run, f"{run.seconds:.1f} s, {'' if ours.converged else 'not '}converged"

    genes = bench.size(3_000, 50)
    usual = pyvalid.simulate(genes=genes, cells=300, spikes=40)
    reads = pyvalid.simulate(genes=genes, cells=300, spikes=40, priors={"mu_mu": 8, "s2_mu": 4})
    matrix, rng = usual.counts.matrix.toarray(), np.random.default_rng(0)
    matrix[: genes // 10] = rng.permuted(np.pad(rng.geometric(0.3, (genes // 10, 2)), ((0, 0), (0, 298))), axis=1)
    rare = replace(usual, counts=replace(usual.counts, matrix=sparse.csr_array(matrix)), truth={})
    base, top = run(usual)[0], np.quantile(reads.counts.matrix.toarray(), 0.99)
    for label, simulation in {
        f"Read counts (1% over {top:,.0f})": reads,
        "A tenth of the genes in two cells": rare,
    }.items():
        other, result = run(simulation)
        ratio = f"{other.seconds / base.seconds:.1f} times the time"
        yield row(label, f"{genes:,} x 300 UMIs: {base.seconds:.1f} s", result, ratio, other.memory)


def scaling(bench: Bench) -> Figures:
    def run(genes: int, cells: int, **how: Any) -> Timed:
        """The second of two runs, which finds its kernels compiled."""
        arguments = droplets(bench, genes, cells), "--no-filter", "--draws", bench.size(500, 10)
        return [timed_fit(bench, *arguments, cache=bench.folder / "cache", **how)[0] for _ in range(2)][1]

    base = run(n := bench.size(1_000, 100), n)
    for label, size in {"genes": (10 * n, n), "cells": (n, 10 * n)}.items():
        more, reference = run(*size), f"{n:,} x {n:,}: {base.seconds:.1f} s, {base.memory}"
        ratio = f"{more.seconds / base.seconds:.1f} times the time"
        yield row(f"Ten times the {label}", reference, f"{more.seconds:.1f} s", ratio, more.memory)
    one = run(n, 10 * n, cores=CORES[:1])
    times = f"1 core: {one.seconds:.1f} s", f"{more.seconds:.1f} s"
    yield row(f"{len(CORES)} cores, {n:,} x {10 * n:,}", *times, f"{one.seconds / more.seconds:.2f}")


def sweep(bench: Bench) -> Figures:
    import jax

    for label in PLATES_AND_DROPLETS:
        path, options = real(bench, label)
        counts = pyvalid.filter_counts(pyvalid.read_counts(path, where=options.get("where"))).counts
        model, entries = pyvalid.Basics(counts.has_spikes).resolve(counts), np.prod(counts.matrix.shape)
        sample = partial(gibbs.sample, model, counts)
        sample(Settings(chains=1, warmup=60, draws=4))
        short, long = (_cpu_seconds(partial(sample, Settings(chains=1, warmup=n, draws=4))) for n in (60, 360))
        one_pass = jax.jit(lambda x, a, b: (x * jax.numpy.log1p(a[:, None] * b[None, :])).sum(axis=1))
        arrays = jax.device_put((counts.matrix.toarray().astype(float), *map(np.ones, counts.matrix.shape)))
        fused = min(_cpu_seconds(lambda: one_pass(*arrays).block_until_ready()) for _ in range(10)) / entries * 1e9  # noqa: B023
        ours = (long - short) / 300 / entries * 1e9
        yield row(f"{label}: a sweep, for each entry", f"one fused log pass: {fused:.2f} ns", f"{ours:.2f} ns")


def measure(bench: Bench) -> Figures:
    return bench.each({"nuts": nuts, "scaling": scaling, "awkward": awkward, "sweep": sweep})


def _cpu_seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began
