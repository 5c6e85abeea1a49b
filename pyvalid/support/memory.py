"""A quick refusal, in place of a slow death, for work that cannot fit in memory."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pyvalid.support.errors import InputError

_USABLE_SHARE = 0.8
# Address space that the numerical libraries and their threads take before any data: in all, and for each core.
_LIBRARIES, _LIBRARIES_A_CORE = 1.3e9, 0.15e9
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8

_limits: list[tuple[float, str]] = []


@contextmanager
def limited(size: float, whose: str) -> Iterator[None]:
    """Meanwhile, refuse work of over ``size`` bytes in every thread. ``whose`` is the limit's, as in "this worker"."""
    _limits.append(limit := (size, f"{whose} is limited to"))
    try:
        yield
    finally:
        _limits.remove(limit)


def require_memory(needed: float, work: str, advice: str) -> None:
    """Refuse ``work`` if it needs more bytes than this machine, container, cluster job or worker can spare."""
    import psutil

    limits = [(psutil.virtual_memory().total, "this machine has"), *_limits]
    limits += [(size, "this job or container is limited to") for size in cgroup_limits()]
    if (address_space := _address_space()) is not None:
        limits.append((address_space - _taken_by_libraries(), "beside the libraries, `ulimit -v` leaves"))
    total, has = min(limits)
    if needed > _USABLE_SHARE * total:
        raise InputError(f"{work} would need about {_size(needed)} of memory, and {has} {_size(total)}. {advice}")


def _size(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.3g} MB"


def fit_address_space() -> None:
    """Under ``ulimit -v``, use less address space, or refuse a limit under which the libraries would crash.

    Call it before they load, since they abort the process when they cannot start a thread.
    """
    if (limit := _address_space()) is None:
        return
    if limit < (least := _taken_by_libraries()):
        raise InputError(
            f"`ulimit -v` limits this process to {limit / 1e9:,.1f} GB of address space, and the numerical libraries "
            f"reserve about {least / 1e9:,.1f} GB on these cores. Raise that limit, or ask for fewer cores."
        )
    _tune_allocator(_M_ARENA_MAX, 2)  # It reserves 64 MB for each thread that allocates.


def reuse_freed_memory() -> None:
    """Keep up to 128 MB of freed arrays for the next ones. Fresh pages cost a tenth of the time of work on blocks."""
    _tune_allocator(_M_MMAP_THRESHOLD, 2**25)
    _tune_allocator(_M_TRIM_THRESHOLD, 2**27)


def _tune_allocator(setting: int, value: int) -> None:
    if sys.platform == "linux":
        with suppress(AttributeError):  # Only glibc has this.
            ctypes.CDLL(None).mallopt(setting, value)


def _address_space() -> int | None:
    """The limit that ``ulimit -v`` sets, which only Linux enforces."""
    if sys.platform != "linux":
        return None
    import resource

    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return None if limit == resource.RLIM_INFINITY else limit


def _taken_by_libraries() -> float:
    import psutil

    return _LIBRARIES + _LIBRARIES_A_CORE * len(psutil.Process().cpu_affinity())


def cgroup_limits(listing: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> list[int]:
    """The memory limits on this process's Linux control group and on those above it, where SLURM sets a job's."""
    limits = []
    for line in listing.read_text().splitlines() if listing.exists() else []:
        _, controllers, group = line.split(":", 2)
        if controllers in ("", "memory"):  # Version 2, and version 1.
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents):
                with suppress(OSError, ValueError):  # A container sees only the top folder, and no limit is "max".
                    limits.append(int((root / controllers / folder / name).read_text()))
    return limits
