"""The parent's handle on one R worker."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

# A wheel carries r/ inside this package; a checkout has it beside it.
R_SOURCES = next(folder / "r" for folder in Path(__file__).resolve().parents[:2] if (folder / "r").is_dir())

# The worker prints this line after each call, so that the parent knows when it has all of that call's output.
END_OF_CALL = "\0"

_LINES_KEPT = 12
# Chains run side by side, one core each, and threaded sums would make draws depend on the machine.
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


class RError(RuntimeError):
    """R raised an error. ``reason`` is its message and ``output`` the last lines that it printed."""

    def __init__(self, reason: str, output: str = "") -> None:
        super().__init__(reason, output)
        self.reason, self.output = reason, output

    def __str__(self) -> str:
        return f"{self.reason}\nR's last output:\n{self.output}" if self.output else self.reason


class RCrash(RError):
    """The R process ended. The next call starts a new one."""


class Worker:
    """One R process, which answers one call at a time."""

    def __init__(self) -> None:
        self._scratch = tempfile.mkdtemp(prefix="pyvalid-r-")
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "bridge.worker", self._scratch, *map(str, sorted(R_SOURCES.glob("*.R")))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=_environment(self._scratch),
            start_new_session=True,  # Ctrl-C reaches the parent alone, which decides what to stop
        )
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self._requests, self._replies, self._printed = self._process.stdin, self._process.stdout, self._process.stderr
        self._lines: deque[str] = deque(maxlen=_LINES_KEPT)
        self._on_line: Callable[[str], None] | None = None
        self._drained = threading.Event()
        self._reader = threading.Thread(target=self._drain, daemon=True)
        self._reader.start()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    @property
    def output(self) -> str:
        """The last lines printed during the current call, indented."""
        return "\n".join(f"  {line}" for line in self._lines.copy())

    def call(self, function: str, arguments: Mapping[str, Any], on_line: Callable[[str], None] | None = None) -> Any:
        request = pickle.dumps((function, dict(arguments)), protocol=pickle.HIGHEST_PROTOCOL)
        self._on_line = on_line
        self._drained.clear()
        try:
            self._requests.write(request)
            self._requests.flush()
            succeeded, value = pickle.load(self._replies)
            self._drained.wait(timeout=5)
        except (OSError, EOFError, pickle.UnpicklingError):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(timeout=5)  # let it finish its last words
            self.close()
            raise RCrash(f"The R process {_ending(self._process.returncode)}.", self.output) from None
        finally:
            self._on_line = None
        output = self.output
        self._lines.clear()
        if not succeeded:
            raise RError(f"R stopped with an error: {value}", output)
        return value

    def kill(self) -> None:
        """Safe from any thread. A call in progress raises RCrash."""
        self._process.kill()

    def close(self) -> None:
        self.kill()
        self._process.wait()
        self._reader.join(timeout=5)
        for pipe in (self._requests, self._replies):
            with suppress(OSError):
                pipe.close()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def disown(self) -> None:
        """In a forked child, let go of the pipe that keeps the parent's worker alive."""
        if not self._requests.closed:
            with Path(os.devnull).open("wb") as nowhere:
                os.dup2(nowhere.fileno(), self._requests.fileno(), inheritable=False)

    def _drain(self) -> None:
        # Some versions of BASiCS print at every iteration, and would block on a full pipe.
        with self._printed:
            for raw in self._printed:
                line = raw.decode(errors="replace").rstrip()
                if line == END_OF_CALL:
                    self._drained.set()
                elif line.strip("- "):
                    self._lines.append(line)
                    if on_line := self._on_line:
                        with suppress(Exception):  # a failing progress display must not stop the draining
                            on_line(line)


def _environment(scratch: str) -> dict[str, str]:
    environment = {**os.environ, **_ONE_THREAD, "TMPDIR": scratch, "PYTHONIOENCODING": "utf-8"}
    home = os.environ.get("R_HOME")
    if not home and (program := shutil.which("R")):
        home = subprocess.run([program, "RHOME"], capture_output=True, text=True).stdout.strip()
    if home:
        # An R built from source keeps its BLAS and LAPACK here. rpy2 adds the folder only once it is too late.
        folders = [str(Path(home, "lib")), os.environ.get("LD_LIBRARY_PATH")]
        environment["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
    return environment


def _ending(status: int) -> str:
    if status >= 0:
        return f"ended with status {status}"
    hint = ", which the system sends when memory runs out" if -status == signal.SIGKILL else ""
    return f"was killed by {signal.Signals(-status).name}{hint}"
