"""Timing pyvalid as a whole process, for the benchmarks. It needs Linux, GNU time and taskset."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyvalid
from pyvalid import Fit

CORES = sorted(os.sched_getaffinity(0))

type Row = tuple[str, str, str, str, str]


@dataclass(frozen=True)
class Timed:
    seconds: float
    gigabytes: float
    output: str

    @property
    def memory(self) -> str:
        return f"{self.gigabytes:.2f} GB"


def timed(arguments: Sequence[object], cache: Path | None = None, cores: Sequence[int] = CORES) -> Timed:
    """Run Python as a whole process, with an empty compilation cache unless one is given."""
    with tempfile.TemporaryDirectory() as empty, tempfile.NamedTemporaryFile("r") as usage:
        command = ["time", "-f", "%M", "-o", usage.name, "taskset", "-c", ",".join(map(str, cores)), sys.executable]
        environment = os.environ | {"XDG_CACHE_HOME": str(cache or empty)}
        began = time.perf_counter()
        done = subprocess.run([*command, *map(str, arguments)], env=environment, stdout=subprocess.PIPE, check=True)
        return Timed(time.perf_counter() - began, int(usage.read()) * 1024 / 1e9, done.stdout.decode())


def fit(scratch: Path, *arguments: object, **how: Any) -> tuple[Timed, Fit]:
    (scratch / "fit.nc").unlink(missing_ok=True)  # replacing a file makes some file systems wait for the disk
    run = timed(["-m", "pyvalid", "fit", *arguments, "--quiet", "--out", scratch / "fit.nc"], **how)
    return run, pyvalid.load_fit(scratch / "fit.nc")
