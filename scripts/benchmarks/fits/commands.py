"""The time of each command on a small and a large input, as rows of docs/methods/benchmarks.md."""

import os
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import pyvalid

from ..bench import Bench, Figures
from ..timing import Timed, timed
from ._shared import PLATES_AND_DROPLETS, flags, real, row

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
        found.append(Example(whole, study, counts, ours, *fits))
    return found


def _help(_: Bench) -> Figures:
    run = timed(["-m", "pyvalid", "--help"])
    yield row("`--help`", "", f"{run.seconds:.2f} s", "", run.memory)


def _small_and_large(name: str, bench: Bench) -> Figures:
    jobs = [COMMANDS[name](example) for example in examples(bench)]
    runs = [_command(name, *job, bench.folder / "out") for job in jobs]
    calls = [_call(name, *job, bench.folder / "out") for job in jobs]
    times = f"{_list([run.seconds for run in runs])}; in Python {_list(calls)}"
    yield row(f"`{name}`, small / large", "", times, "", runs[-1].memory)


def _against_a_fit(bench: Bench) -> Figures:
    """The checks that include a fit, beside a fit alone. R is hidden from ``validate``."""
    for label in PLATES_AND_DROPLETS[: bench.size(2, 1)]:
        path, options = real(bench, label)
        with patch.dict(os.environ, R_HOME=str(bench.folder)):
            runs = {name: _command(name, [path], options, bench.folder / "out") for name in ("fit", *_WITH_A_FIT)}
        alone = runs["fit"].seconds
        for name, work in _WITH_A_FIT.items():
            ours = f"{runs[name].seconds:.1f} s, or {runs[name].seconds / alone:.1f} fits"
            yield row(f"{work}, {label}", f"`fit`: {alone:.1f} s", ours, "", runs[name].memory)


def _with_r(bench: Bench) -> Figures:
    """The README's first command, with live BASiCS."""
    run = _command("validate", [], {}, bench.folder / "report")
    yield row("`validate`, the built-in example with BASiCS", "", f"{run.seconds:.0f} s", "", run.memory)


def measure(bench: Bench) -> Figures:
    each = {name: partial(_small_and_large, name) for name in COMMANDS}
    return bench.each({"help": _help, **each, "checks": _against_a_fit, "with_r": _with_r})


def _command(name: str, inputs: Sequence[Path], options: Options, out: Path) -> Timed:
    return timed(["-m", "pyvalid", name, *inputs, "--out", _cleared(out), *flags(options)])


def _call(name: str, inputs: Sequence[Path], options: Options, out: Path) -> float:
    function, target, began = getattr(pyvalid, name.replace("-", "_")), _cleared(out), time.perf_counter()
    function(*inputs, **options).save(target)
    return time.perf_counter() - began


def _cleared(out: Path) -> Path:
    shutil.rmtree(out) if out.is_dir() else out.unlink(missing_ok=True)
    return out


def _list(seconds: list[float]) -> str:
    return " / ".join(f"{value:.1f}" for value in seconds) + " s"
