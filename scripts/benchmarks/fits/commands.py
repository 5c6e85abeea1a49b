"""The time of each command on a small and a large input, as rows of docs/methods/benchmarks.md."""

import os
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import anndata
import numpy as np
import pandas as pd

import bridge
import pyvalid

from ..bench import Bench, Figures
from ..timing import Timed, timed
from ._shared import PLATES_AND_DROPLETS, flags, real, row, used_cache

type Options = dict[str, Any]
type Work = Callable[["Example"], tuple[list[Path], Options]]


@dataclass(frozen=True)
class Example:
    """A study, one group of its cells, and the saved fits of that group, of it again, and of another group."""

    study: Path
    study_options: Options
    counts: Path
    options: Options
    fit: Path
    again: Path
    other: Path
    spikes: bool


@dataclass(frozen=True)
class Cohort:
    """A study of subjects, the same once it is fitted and saved, a table that halves its donors, and sets of genes."""

    counts: Path
    saved: Path
    halves: Path
    sets: Path


COMMANDS: dict[str, Work] = {
    "fit": lambda on: ([on.counts], on.options),
    "compare": lambda on: ([on.study], on.study_options),
    "variable": lambda on: ([on.counts], {"where": on.options["where"], "subject": "donor"}),
    "differential": lambda on: ([on.fit, on.other], {}),
    "denoise": lambda on: ([on.fit], {}),
    "summary": lambda on: ([on.fit], {}),
    "audit": lambda on: ([on.fit], {}),
    "crosscheck": lambda on: ([on.fit, on.again], {}),
    "ppc": lambda on: ([on.fit], {}),
    "sensitivity": lambda on: ([on.counts], on.options),
    "check-calls": lambda on: ([on.fit], {}),
}
_DESIGN: Options = {"condition": "condition", "subject": "donor"}
# By case: the work, the command, and its input and options.
OF_STUDIES: dict[str, tuple[str, str, Callable[[Cohort], tuple[Path, Options]]]] = {
    "study": ("`compare` of a study", "compare", lambda on: (on.counts, _DESIGN)),
    "save": ("`compare --save`", "compare", lambda on: (on.counts, _DESIGN | {"save": on.saved.with_stem("new")})),
    "saved": ("`compare` of a saved study", "compare", lambda on: (on.saved, {})),
    "per-sample": (
        "`compare --per-sample`",
        "compare",
        lambda on: (on.counts, _DESIGN | {"per_sample": on.halves.with_stem("samples")}),
    ),
    "gene-sets": (
        "`compare --gene-sets`, 200 sets",
        "compare",
        lambda on: (on.counts, _DESIGN | {"gene_sets": on.sets}),
    ),
    "interaction": (
        "`compare --interaction`",
        "compare",
        lambda on: (on.counts, _DESIGN | {"cell_table": on.halves, "interaction": "half"}),
    ),
    "programs": ("`programs`", "programs", lambda on: (on.counts, _DESIGN)),
    "validate": ("`validate` of a study, without R", "validate", lambda on: (on.counts, _DESIGN)),
}
_WITH_A_FIT = {"sensitivity": "`sensitivity`", "validate": "`validate` without R"}


@cache
def examples(bench: Bench) -> list[Example]:
    """The small and the large input."""
    data, folder, study = bench.data, bench.folder, {"condition": "condition", "subject": "donor"}
    small = pyvalid.simulate_groups(subjects=4, genes=50, cells=160, changed=0.1, seed=11).save(
        folder / "groups.h5ad", force=True
    )
    inputs = [
        (small, small, "condition", "control", "treated"),
        (data / "kang_ifnb_2donors.h5ad", data / "kang2018.h5ad", "cell_type", "CD14+ Monocytes", "B cells"),
    ]
    found = []
    for index, (whole, counts, column, *groups) in enumerate(inputs[: bench.size(2, 1)]):
        ours, other = ({"where": {column: group}, "batch": "donor"} for group in groups)
        runs: dict[str, Options] = {"fit": ours, "again": ours | {"seed": 1}, "other": other}
        fits = [
            pyvalid.fit(counts, progress=False, **runs[name]).save(folder / f"{name}{index}.nc", force=True)
            for name in runs
        ]
        found.append(Example(whole, study, counts, ours, fits[0], fits[1], fits[2], spikes=index == 0))
    return found


@cache
def cohorts(bench: Bench) -> list[Cohort]:
    """The small and the large study."""
    small = pyvalid.simulate_groups(subjects=8, genes=100, cells=480, spikes=0, changed=0.1, seed=211)
    inputs = [small.save(bench.folder / "cohort.h5ad", force=True), bench.data / "studies/kang_b_doublets.h5ad"]
    found, rng = [], np.random.default_rng(211)
    for index, counts in enumerate(inputs[: bench.size(2, 1)]):
        saved, halves, sets = (bench.folder / f"cohort{index}.{ending}" for ending in ("nc", "csv", "gmt"))
        pyvalid.fit_study(counts, progress=False, **_DESIGN).save(saved, force=True)
        data = anndata.read_h5ad(counts)
        donors = data.obs.sort_values(["condition", "donor"])["donor"].unique()
        half = data.obs["donor"].isin(donors[::2]).map({True: "odd", False: "even"})
        pd.DataFrame({"half": half}).rename_axis("cell").to_csv(halves)
        members = (rng.choice(data.var_names, rng.integers(15, 90), replace=False) for _ in range(200))
        sets.write_text("".join("\t".join([f"set {at}", "random", *genes]) + "\n" for at, genes in enumerate(members)))
        found.append(Cohort(counts, saved, halves, sets))
    return found


def _help(_: Bench) -> Figures:
    run = timed(["-m", "pyvalid", "--help"])
    yield row("`--help`", "", f"{run.seconds:.2f} s", "", run.memory)


def _small_and_large(name: str, bench: Bench) -> Figures:
    jobs = [COMMANDS[name](example) for example in examples(bench)]
    runs = [_command(bench, name, *job, spikes=on.spikes) for job, on in zip(jobs, examples(bench), strict=True)]
    yield _row(f"`{name}`", runs, [_call(name, *job, bench.folder / "out") for job in jobs])


def _of_studies(case: str, bench: Bench) -> Figures:
    """The files that the command writes besides its report are other calls in Python, which ``_study_calls`` times."""
    work, name, job = OF_STUDIES[case]
    jobs = [([source], options) for source, options in map(job, cohorts(bench))]
    files = [options[name] for _, options in jobs for name in ("save", "per_sample") if name in options]
    runs = []
    with _without_r(bench):
        for each in jobs:
            for file in files:
                _cleared(file)
            runs.append(_command(bench, name, *each, spikes=False))
        calls = [] if files else [_call(name, *each, bench.folder / "out") for each in jobs]
    yield _row(work, runs, calls)


def _study_calls(bench: Bench) -> Figures:
    seconds: dict[str, list[float]] = {}

    def clock[T](work: str, call: Callable[..., T], *arguments: object, **options: object) -> T:
        began, found = time.perf_counter(), call(*arguments, **options)
        seconds.setdefault(work, []).append(time.perf_counter() - began)
        return found

    for on in cohorts(bench):
        study = clock("fit_study", pyvalid.fit_study, on.counts, progress=False, **_DESIGN)
        saved = clock("StudyFit.save", study.save, _cleared(bench.folder / "study.nc"))
        clock("StudyFit.by_sample", clock("load_study", pyvalid.load_study, saved).by_sample)
    for work, each in seconds.items():
        yield row(f"`{work}`, small / large", "", f"in Python {_list(each, 2)}")


def _row(work: str, runs: Sequence[Timed], calls: list[float]) -> str:
    times = _list([run.seconds for run in runs]) + f"; in Python {_list(calls)}" * bool(calls)
    return row(f"{work}, small / large", "", times, "", runs[-1].memory)


@contextmanager
def _without_r(bench: Bench) -> Iterator[None]:
    """Hide R, from commands and from this process."""
    with patch.dict(os.environ, R_HOME=str(bench.folder)):
        bridge.installation.cache_clear()
        yield
    bridge.installation.cache_clear()


def _against_a_fit(bench: Bench) -> Figures:
    """The checks that include a fit, beside a fit alone. R is hidden from ``validate``."""
    for label in PLATES_AND_DROPLETS[: bench.size(2, 1)]:
        path, options = real(bench, label)
        spikes = pyvalid.read_counts(path, **options).has_spikes
        with _without_r(bench):
            runs = {name: _command(bench, name, [path], options, spikes=spikes) for name in ("fit", *_WITH_A_FIT)}
        alone = runs["fit"].seconds
        for name, work in _WITH_A_FIT.items():
            ours = f"{runs[name].seconds:.1f} s, or {runs[name].seconds / alone:.1f} fits"
            yield row(f"{work}, {label}", f"`fit`: {alone:.1f} s", ours, "", runs[name].memory)


def _with_r(bench: Bench) -> Figures:
    """The built-in example with live BASiCS, as a machine's very first command."""
    run = timed(["-m", "pyvalid", "validate", "--out", _cleared(bench.folder / "report")])
    yield row("`validate`, the built-in example with BASiCS", "", f"{run.seconds:.0f} s", "", run.memory)


def measure(bench: Bench) -> Figures:
    each = {name: partial(_small_and_large, name) for name in COMMANDS}
    each |= {case: partial(_of_studies, case) for case in OF_STUDIES}
    return bench.each({"help": _help, **each, "study-calls": _study_calls, "checks": _against_a_fit, "with_r": _with_r})


def _command(bench: Bench, name: str, inputs: Sequence[Path], options: Options, *, spikes: bool) -> Timed:
    with used_cache(bench, spikes=spikes) as cache:
        return timed(["-m", "pyvalid", name, *inputs, "--out", _cleared(bench.folder / "out"), *flags(options)], cache)


def _call(name: str, inputs: Sequence[Path], options: Options, out: Path) -> float:
    function, target, began = getattr(pyvalid, name.replace("-", "_")), _cleared(out), time.perf_counter()
    function(*inputs, **options).save(target)
    return time.perf_counter() - began


def _cleared(out: Path) -> Path:
    shutil.rmtree(out) if out.is_dir() else out.unlink(missing_ok=True)
    return out


def _list(seconds: list[float], digits: int = 1) -> str:
    return " / ".join(f"{value:.{digits}f}" for value in seconds) + " s"
