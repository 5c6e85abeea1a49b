"""The benchmark's rows for each command, through the command line and the API, on a small and a large input."""

import os
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from timing import Row, Timed, timed

import pyvalid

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


DESCRIBING: dict[str, Work] = {
    "fit": lambda on: ([on.counts], on.options),
    "compare": lambda on: ([on.study], on.study_options),
    "variable": lambda on: ([on.counts], {"where": on.options["where"], "subject": "donor"}),
    "differential": lambda on: ([on.fit, on.other], {}),
    "denoise": lambda on: ([on.fit], {}),
    "summary": lambda on: ([on.fit], {}),
    "audit": lambda on: ([on.fit], {}),
    "crosscheck": lambda on: ([on.fit, on.again], {}),
    "ppc": lambda on: ([on.fit], {}),
}
REFITTING: dict[str, Work] = {
    "sensitivity": lambda on: ([on.counts], on.options),
    "check-calls": lambda on: ([on.fit], {}),
}
_WITH_A_FIT = {"sensitivity": "`sensitivity`", "validate": "`validate` without R"}


@cache
def examples(data: Path) -> tuple[list[Example], TemporaryDirectory[str]]:
    """The small and the large input, and the folder that holds their fits for as long as it is kept."""
    scratch = TemporaryDirectory()
    folder, study = Path(scratch.name), {"condition": "condition", "subject": "donor"}
    small = pyvalid.simulate_groups(subjects=4, genes=50, cells=160, changed=0.1, seed=11).save(folder / "small.h5ad")
    inputs = [
        (small, small, "condition", "control", "treated"),
        (data / "kang_ifnb_2donors.h5ad", data / "kang2018.h5ad", "cell_type", "CD14+ Monocytes", "B cells"),
    ]
    found = []
    for index, (whole, counts, column, *groups) in enumerate(inputs):
        ours, other = ({"where": {column: group}, "batch": "donor"} for group in groups)
        runs: dict[str, Options] = {"fit": ours, "again": ours | {"seed": 1}, "other": other}
        fits = [pyvalid.fit(counts, progress=False, **runs[name]).save(folder / f"{name}{index}.nc") for name in runs]
        found.append(Example(whole, study, counts, ours, *fits))
    return found, scratch


def commands(data: Path, scratch: Path) -> Iterator[Row]:
    """``fit``, and the commands that take no longer than it."""
    helps = timed(["-m", "pyvalid", "--help"])
    yield "`--help`", "", f"{helps.seconds:.2f} s", "", helps.memory
    yield from _rows(DESCRIBING, data, scratch)


def refits(data: Path, scratch: Path) -> Iterator[Row]:
    """The commands that may fit or compare many times."""
    return _rows(REFITTING, data, scratch)


def against_a_fit(data: Path, scratch: Path) -> Iterator[Row]:
    """The checks that include a fit, beside a fit alone. R is hidden from ``validate``."""
    inputs: dict[str, tuple[str, Options]] = {
        "Grün 2i": ("grun2014/counts.h5ad", {"where": {"condition": "2i"}, "batch": "batch"}),
        "Kang CD4 T": ("kang2018.h5ad", {"where": {"cell_type": "CD4 T cells"}, "batch": "donor"}),
    }
    for label, (file, options) in inputs.items():
        with patch.dict(os.environ, R_HOME=str(scratch)):
            runs = {name: _command(name, [data / file], options, scratch / "out") for name in ("fit", *_WITH_A_FIT)}
        alone = runs["fit"].seconds
        for name, work in _WITH_A_FIT.items():
            run, reference = runs[name], f"`fit`: {alone:.1f} s"
            yield (
                f"{work}, {label}",
                reference,
                f"{run.seconds:.1f} s, or {run.seconds / alone:.1f} fits",
                "",
                run.memory,
            )


def with_r(_: Path, scratch: Path) -> Iterator[Row]:
    """The README's first command, with live BASiCS."""
    run = _command("validate", [], {}, scratch / "report")
    yield "`validate`, the built-in example with BASiCS", "", f"{run.seconds:.0f} s", "", run.memory


def _rows(works: dict[str, Work], data: Path, scratch: Path) -> Iterator[Row]:
    for name, work in works.items():
        jobs = [work(example) for example in examples(data)[0]]
        runs = [_command(name, *job, scratch / "out") for job in jobs]
        calls = [_call(name, *job, scratch / "out") for job in jobs]
        times = f"{_list([run.seconds for run in runs])}; in Python {_list(calls)}"
        yield f"`{name}`, small / large", "", times, "", runs[-1].memory


def _command(name: str, inputs: Sequence[Path], options: Options, out: Path) -> Timed:
    arguments: list[object] = ["-m", "pyvalid", name, *inputs, "--out", _cleared(out)]
    for option, value in options.items():
        arguments += [f"--{option}", "=".join(*value.items()) if isinstance(value, dict) else value]
    return timed(arguments)


def _call(name: str, inputs: Sequence[Path], options: Options, out: Path) -> float:
    function, target, began = getattr(pyvalid, name.replace("-", "_")), _cleared(out), time.perf_counter()
    function(*inputs, **options).save(target)
    return time.perf_counter() - began


def _cleared(out: Path) -> Path:
    shutil.rmtree(out) if out.is_dir() else out.unlink(missing_ok=True)
    return out


def _list(seconds: list[float]) -> str:
    return " / ".join(f"{value:.1f}" for value in seconds) + " s"
