"""A quick refusal, in place of a slow death, for work that cannot fit in memory."""

from contextlib import suppress
from pathlib import Path

import psutil

from pyvalid.support.errors import InputError

_USABLE_SHARE = 0.8


def require_memory(needed: float, work: str, advice: str) -> None:
    """Refuse ``work`` if it needs more bytes than this machine, container or cluster job can spare."""
    machine = psutil.virtual_memory().total
    total = min([machine, *cgroup_limits()])
    if needed > _USABLE_SHARE * total:
        has = "this machine has" if total == machine else "this job or container is limited to"
        raise InputError(
            f"{work} would need about {needed / 1e9:,.1f} GB of memory, and {has} {total / 1e9:,.1f} GB. {advice}"
        )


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
