"""Which R, rpy2 and BASiCS this Python can use, and the fix for what it cannot."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata
from pathlib import Path

from bridge.pool import call
from bridge.process import RError

TESTED_BASICS = ("2.10.4", "2.15.5")

_INSTALL_R = "Install R 4.2 or later (Debian and Ubuntu: sudo apt install r-base-dev), and put it on the PATH."
_INSTALL_BASICS = """Rscript -e 'install.packages("BiocManager"); BiocManager::install("BASiCS")'"""


@dataclass(frozen=True)
class Installation:
    """The versions found. Where something is unusable, ``problem`` says what, and ``fix`` what to do."""

    r: str | None = None
    rpy2: str | None = None
    basics: str | None = None
    can_call_r: bool = False
    problem: str | None = None
    fix: str | None = None
    caveat: str | None = None
    """What to know about a BASiCS that does run: an untested version, or internal steps that have changed."""

    @property
    def can_run_basics(self) -> bool:
        return self.problem is None

    @property
    def advice(self) -> str:
        """The problem and its fix as one message; empty if there is none."""
        return f"{self.problem} {self.fix}" if self.problem else ""

    @property
    def versions(self) -> dict[str, str]:
        found = {"R": self.r, "rpy2": self.rpy2, "BASiCS": self.basics}
        return {name: version for name, version in found.items() if version}


@cache
def installation(*, load: bool = False) -> Installation:
    """Look once, in under a second. ``load`` also loads BASiCS, which takes seconds and finds broken dependencies."""
    rpy2 = _package_version("rpy2")
    home = os.environ.get("R_HOME")
    program = shutil.which("R", path=Path(home, "bin") if home else None)
    if program is None and home:
        problem = f"R_HOME is {home}, but there is no R there."
        return Installation(rpy2=rpy2, problem=problem, fix="Unset it, or set it to what `R RHOME` prints.")
    if program is None:
        return Installation(rpy2=rpy2, problem="R was not found.", fix=_INSTALL_R)
    if (r := _r_version(program)) is None:
        return Installation(rpy2=rpy2, problem=f"{program} does not run.", fix=_INSTALL_R)
    if rpy2 is None:
        return Installation(r, problem="rpy2 is not installed.", fix=f"Run: {_install_rpy2(r)}")
    try:
        basics = call("installed_basics")
    except RError as error:
        problem = f"rpy2 {rpy2} does not work with R {r} ({str(error).splitlines()[-1].strip()})."
        return Installation(r, rpy2, problem=problem, fix=f"Build one that fits: {_install_rpy2(r, again=True)}")
    if basics is None:
        return Installation(r, rpy2, None, True, "The R package BASiCS is not installed.", f"Run: {_INSTALL_BASICS}")
    found = Installation(r, rpy2, basics[0], True)
    found = replace(found, caveat=version_caveat(basics[0]))
    return _loaded(found) if load else found


def version_caveat(version: str) -> str | None:
    """Why a version of BASiCS is in doubt, if it is.

    Bioconductor raises the second number twice a year whether or not the code has changed, so a later one is no cause
    for doubt. Loading it shows whether its internal steps are still the same.
    """
    found, first = (tuple(map(int, re.findall(r"\d+", each))) for each in (version, TESTED_BASICS[0]))
    if found >= first and found[0] == first[0]:
        return None
    return f"BASiCS {version} is untested; the tested versions are {' and '.join(TESTED_BASICS)}."


def _loaded(found: Installation) -> Installation:
    try:
        changed = call("changed_step")
    except RError as error:
        problem = f"BASiCS is installed but does not load. {error.reason}"
        return replace(found, problem=problem, fix=f"Install it again: {_INSTALL_BASICS}")
    return replace(found, caveat=f"The engine basics-patched cannot run. {changed[0]}") if changed else found


def _package_version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def _r_version(program: str) -> str | None:
    try:
        printed = subprocess.run([program, "--version"], capture_output=True, errors="replace", timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return None
    banner = f"{printed.stdout}\n{printed.stderr}"  # Windows prints it on standard error.
    found = re.search(r"^R version (\d+\.\d+\.\d+)", banner, re.MULTILINE)
    return found[1] if found else "devel" if "R Under development" in banner else None


def _install_rpy2(r: str, *, again: bool = False) -> str:
    """rpy2 is compiled against one R, and from 3.6.7 on it needs R 4.5."""
    old = r != "devel" and tuple(map(int, r.split("."))) < (4, 5)
    wanted = ["rpy2>=3.6,<3.6.7", "rpy2-rinterface<3.6.6"] if old else ["rpy2>=3.6.7"]
    rebuild = ["--force-reinstall", "--no-cache-dir"] if again else []
    return shlex.join([sys.executable, "-m", "pip", "install", *rebuild, *wanted])
