"""The benchmark's rows for each command, through the command line and the API, on data that nothing was tuned to."""

import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from timing import Row, Timed, timed

import pyvalid

type Options = dict[str, Any]


@dataclass(frozen=True)
class Example:
    """Counts with their options, and the saved fits of them, of them again, and of another group of cells."""

    counts: Path
    options: Options
    fit: Path
    again: Path
    other: Path
    seconds: float

    @classmethod
    def fitted(cls, counts: Path, options: Options, other: tuple[Path, Options], folder: Path) -> Self:
        runs = {"fit": (counts, options), "again": (counts, options | {"seed": 1}), "other": other}
        paths = {name: folder / f"{name}.nc" for name in runs}
        times = {name: _command("fit", [source], given, paths[name]) for name, (source, given) in runs.items()}
        return cls(counts, options, seconds=times["fit"].seconds, **paths)


REFITS: dict[str, Callable[[Example], tuple[list[Path], Options]]] = {
    "inspect": lambda on: ([on.counts], on.options),
    "fit": lambda on: ([on.counts], on.options),
    "sensitivity": lambda on: ([on.counts], on.options),
    "vi-check": lambda on: ([on.fit], {}),
    "check-calls": lambda on: ([on.fit], {}),
    "sbc": lambda on: ([], {"like": on.fit, "sims": 4}),
    "recovery": lambda on: ([], {"like": on.fit, "sims": 2, "replicates": 2}),
}


def examples(data: Path, scratch: Path) -> list[Example]:
    small = [pyvalid.simulate(genes=30, cells=40, seed=seed).save(scratch / f"{seed}.h5ad") for seed in (11, 12)]
    grun, kang = data / "grun2014/counts.h5ad", data / "kang2018.h5ad"
    serum, two_i = ({"where": {"condition": name}, "batch": "batch"} for name in ("serum", "2i"))
    monocytes, b_cells = ({"where": {"cell_type": name}, "batch": "donor"} for name in ("CD14+ Monocytes", "B cells"))
    return [
        Example.fitted(small[0], {}, (small[1], {}), scratch / "small"),
        Example.fitted(grun, serum, (grun, two_i), scratch / "plate"),
        Example.fitted(kang, monocytes, (kang, b_cells), scratch / "droplet"),
    ]


def commands(data: Path, scratch: Path) -> Iterator[Row]:
    """The commands that fit nothing, beside the fits that they describe."""
    inputs = examples(data, scratch)
    fits = [example.seconds for example in inputs]
    helps = timed(["-m", "pyvalid", "--help"])
    yield "`--help`", "", f"{helps.seconds:.2f} s", "", helps.memory
    for name in ("summary", "ppc", "variable", "denoise", "crosscheck", "differential"):
        paths = [[on.fit, *{"crosscheck": [on.again], "differential": [on.other]}.get(name, [])] for on in inputs]
        runs = [_command(name, fit, {}, scratch / "out") for fit in paths]
        calls = [_call(name, [pyvalid.load_fit(path) for path in fit], {}, scratch / "out") for fit in paths]
        worst = max(run.seconds / fit for run, fit in zip(runs, fits, strict=True))
        yield _row(name, f"`fit`: {_list(fits)}", runs, calls, f"at most {worst:.1f} of the fit")


def refits(data: Path, scratch: Path) -> Iterator[Row]:
    """The commands that fit, on the small and the droplet data."""
    small, _, droplet = examples(data, scratch)
    for name, work in REFITS.items():
        out = None if name == "inspect" else scratch / "out"
        runs = [_command(name, *work(example), out) for example in (small, droplet)]
        calls = [_call(name, *work(example), out) for example in (small, droplet)]
        yield _row(name, f"`fit`: {_list([small.seconds, droplet.seconds])}", runs, calls, "")


def others(data: Path, scratch: Path) -> Iterator[Row]:
    """The commands that need R or inputs of their own, through the command line."""
    small, plate, droplet = examples(data, scratch)
    out, sizes = scratch / "out", [{"genes": 30, "cells": 40}, {"genes": 10_000, "cells": 5_000}]
    doses = [pyvalid.simulate_doses(genes=genes, seed=11).save(scratch / f"d{genes}.h5ad") for genes in (30, 300)]
    works: dict[str, tuple[str, list[tuple[list[Path], Options, Path]]]] = {
        "simulate": ("30 x 40 / 10,000 x 5,000", [([], size, scratch / "out.h5ad") for size in sizes]),
        "perturb": ("30 / 300 genes", [([path], {"dose": "dose", "library": "library"}, out) for path in doses]),
        "validate": ("small / plate, with BASiCS", [([on.counts], on.options, out) for on in (small, plate)]),
    }
    for name, (inputs, runs) in works.items():
        yield _row(name, inputs, [_command(name, *run) for run in runs], [], "")
    converted = [_command("convert", [on.fit, _cleared(scratch / "out.rds")], {}, None) for on in (small, droplet)]
    yield _row("convert", "small / droplet, to R", converted, [], "")
    yield _row("doctor", "", [_command("doctor", [], {}, None)], [], "")


def _command(name: str, inputs: Sequence[Path], options: Options, out: Path | None) -> Timed:
    arguments: list[object] = ["-m", "pyvalid", name, *inputs, *(["--out", _cleared(out)] if out else [])]
    for option, value in options.items():
        arguments += [f"--{option}", "=".join(*value.items()) if isinstance(value, dict) else value]
    return timed(arguments)


def _call(name: str, inputs: Sequence[object], options: Options, out: Path | None) -> float:
    target, began = out and _cleared(out), time.perf_counter()
    result = getattr(pyvalid, name.replace("-", "_"))(*inputs, **options)
    if target:
        result.save(target)
    return time.perf_counter() - began


def _cleared(out: Path) -> Path:
    shutil.rmtree(out) if out.is_dir() else out.unlink(missing_ok=True)
    return out


def _row(name: str, reference: str, runs: list[Timed], calls: list[float], ratio: str) -> Row:
    result = _list([run.seconds for run in runs]) + (f"; API {_list(calls)}" if calls else "")
    return f"`{name}`", reference, result, ratio, max(runs, key=lambda run: run.gigabytes).memory


def _list(seconds: list[float]) -> str:
    return " / ".join(f"{value:.1f}" for value in seconds) + " s"
