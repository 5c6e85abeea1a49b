"""How much memory a study needs, and which of its groups are read together. A site is one gene in one sample."""

from collections.abc import Sequence

from pyvalid.study.design.samples import Arrangement
from pyvalid.study.shelf import MOST_HELD
from pyvalid.support.memory import require_memory

_SITES_AT_ONCE = 2**23
# Bytes: for the libraries, the chunks and the subsets; for a site while its group is read, and while it is fitted; for
# each cell, and for that in each group; and for each gene's rows of one comparison in the tables and the report.
_FIXED, _READ, _FITTED, _CELL, _CELL_IN_GROUP, _ROWS = 1.2e9, 80, 120, 500, 10, 3000


def batches(groups: Sequence[Arrangement], genes: int) -> list[list[int]]:
    """The positions of the groups, in runs that share their passes over the cells."""
    runs, sites = list[list[int]](), 0
    for at, group in enumerate(groups):
        if not runs or sites + genes * len(group.design.subjects) > _SITES_AT_ONCE:
            runs.append([])
            sites = 0
        runs[-1].append(at)
        sites += genes * len(group.design.subjects)
    return runs


def bytes_needed(groups: Sequence[Arrangement], genes: int) -> float:
    """At the peak of the fit and its report, if every gene has enough counts to be fitted."""
    sites = [genes * len(group.design.subjects) for group in groups]
    read = max(sum(sites[at] for at in batch) for batch in batches(groups, genes))
    working = _READ * read + _FITTED * max(sites) + min(MOST_HELD, _READ * (sum(sites) - read))
    cells = len(groups[0].sample) * (_CELL + _CELL_IN_GROUP * len(groups))
    return _FIXED + working + cells + _ROWS * genes * sum(max(len(each.design.every_change), 1) for each in groups)


def require_room(groups: Sequence[Arrangement], genes: int) -> None:
    """Refuse a study that cannot fit, before any pass over its cells."""
    samples = max(len(group.design.subjects) for group in groups)
    work = f"A study of {genes:,} genes in {samples:,} samples" + f" and {len(groups):,} groups" * (len(groups) > 1)
    require_memory(bytes_needed(groups, genes), work, "Are the subjects really so many? If so, give fewer genes.")
