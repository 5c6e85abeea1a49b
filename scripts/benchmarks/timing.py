"""Timing a whole process. It needs Linux, GNU time and taskset."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

CORES = sorted(os.sched_getaffinity(0))
USUAL_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")


@dataclass(frozen=True)
class Timed:
    seconds: float
    cpu_seconds: float
    gigabytes: float
    output: str

    @property
    def memory(self) -> str:
        return f"{self.gigabytes:.2f} GB"

    def __str__(self) -> str:
        return f"{self.seconds:,.1f} s, {self.cpu_seconds:,.1f} CPU s, {self.memory}"


def timed(
    arguments: Sequence[object], cache: Path | None = None, cores: Sequence[int] = CORES, python: Path | None = None
) -> Timed:
    """Run Python as a whole process, with an empty compilation cache unless one is given.

    A child's peak memory starts from its parent's, so the parent is GNU time, which is small.
    """
    with tempfile.TemporaryDirectory() as empty, tempfile.NamedTemporaryFile("r") as usage:
        command = ["time", "-f", "%U %S %M", "-o", usage.name, "taskset", "-c", ",".join(map(str, cores))]
        command += map(str, [python or sys.executable, *arguments])
        environment = os.environ | {"XDG_CACHE_HOME": str(cache or empty)}
        began = time.perf_counter()
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
        user, system, peak = map(float, usage.read().split())
        return Timed(time.perf_counter() - began, user + system, peak * 1024 / 1e9, done.stdout.decode())


def on_one_core(arguments: Sequence[object], python: Path | None = None, runs: int = 1) -> Timed:
    """The median run by CPU time. One core leaves no idle thread to be counted, and the caches are as a user's are."""
    each = [timed(arguments, USUAL_CACHE, CORES[-1:], python) for _ in range(runs)]
    return sorted(each, key=lambda run: run.cpu_seconds)[runs // 2]
