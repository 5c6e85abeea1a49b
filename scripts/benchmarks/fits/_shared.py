"""What the parts about fits have in common."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyvalid
from pyvalid import Fit
from pyvalid.data.filters import filter_as_paper

from ..bench import Bench
from ..timing import Timed, timed

REAL: Mapping[str, tuple[str, dict[str, Any]]] = {
    "Grün 2i": ("grun2014/counts.h5ad", {"where": {"condition": "2i"}, "batch": "batch"}),
    "Kang CD4 T": ("kang2018.h5ad", {"where": {"cell_type": "CD4 T cells"}, "batch": "donor"}),
    "Zeisel CA1": ("zeisel2015.h5ad", {"where": {"cell_type": "pyramidal CA1"}}),
}
"""Real counts, with the options of their fits."""
PLATES_AND_DROPLETS = "Grün 2i", "Kang CD4 T"
TOKEN_RUN: dict[str, Any] = {"chains": 1, "warmup": 100, "draws": 20}
"""For work that rests on a fit's counts and not on its draws, and for brief trials."""

_filled: set[Path] = set()


def row(work: str, reference: str, ours: str, ratio: str = "", memory: str = "") -> str:
    """A row of the table in docs/methods/benchmarks.md."""
    return f"| {work} | {reference} | {ours} | {ratio} | {memory} |"


def flags(options: Mapping[str, Any]) -> list[str]:
    """Arguments of a function, as its command takes them."""
    values = {name: "=".join(*value.items()) if isinstance(value, dict) else value for name, value in options.items()}
    return [f"--{name.replace('_', '-')}={value}" for name, value in values.items()]


def real(bench: Bench, label: str) -> tuple[Path, dict[str, Any]]:
    """One of REAL. A brief trial has a small simulation in its place."""
    file, options = REAL[label]
    if not bench.brief:
        return bench.data / file, options
    small = pyvalid.simulate(genes=40, cells=24, batches=2).save(bench.folder / "small.h5ad", force=True)
    return small, {"batch": "batch"}


def paper_data(bench: Bench) -> list[object]:
    """The first paper's simulation, as arguments of ``fit``."""
    simulation = pyvalid.simulate(preset="paper", regression=False)
    filtered = replace(simulation, counts=filter_as_paper(simulation.counts).counts, truth={})
    return [filtered.save(bench.folder / "paper.h5ad", force=True), "--preset=paper", "--no-regression", "--no-filter"]


def droplets(bench: Bench, genes: int, cells: int) -> Path:
    priors = {"mu_mu": -2.95, "s2_mu": 1.5, "a_s": 10, "b_s": 10, "s2_beta": 0.05}
    simulation = pyvalid.simulate(genes=genes, cells=cells, spikes=0, batches=2, priors=priors)
    return simulation.save(bench.folder / "droplets.h5ad", force=True)


@contextmanager
def used_cache(bench: Bench, *, spikes: bool, regression: bool = True) -> Iterator[Path]:
    """The cache of a machine that has made one fit of this model to other data: 200 simulated genes in 30 cells."""
    after = bench.folder / f"cache-{spikes}-{regression}"
    if after not in _filled:
        shutil.rmtree(after, ignore_errors=True)
        other = pyvalid.simulate(genes=200, cells=30, spikes=10 * spikes).save(bench.folder / "other.h5ad", force=True)
        timed_fit(bench, other, "--regression" if regression else "--no-regression", cache=after)
        _filled.add(after)
    with TemporaryDirectory() as cache:
        yield shutil.copytree(after, Path(cache) / "copy")


def timed_fit(bench: Bench, *arguments: object, **how: Any) -> tuple[Timed, Fit]:
    """The command ``fit``, and what it saved. ``how`` is for ``timed``."""
    (out := bench.folder / "fit.nc").unlink(missing_ok=True)  # replacing a file makes some file systems wait
    return timed(["-m", "pyvalid", "fit", *arguments, "--quiet", "--out", out], **how), pyvalid.load_fit(out)
