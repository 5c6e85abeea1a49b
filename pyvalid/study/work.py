"""Reading and fitting the groups: here, in passes that they share, or each on its own by the replicate runner."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.data.droplets import refuse_empty_droplets
from pyvalid.data.stream import CountStream
from pyvalid.replicates.runner import Placement, replicate
from pyvalid.study.artefacts.handling import allow_for
from pyvalid.study.artefacts.screening import Screened
from pyvalid.study.cells.covariates import Covariates
from pyvalid.study.cells.passes import Tallied, tally_groups
from pyvalid.study.design.copies import fingerprints, refuse_copies
from pyvalid.study.design.samples import Arrangement
from pyvalid.study.footprint import batches
from pyvalid.study.group import GroupFit
from pyvalid.study.inference.learning import LEAST_COUNTS
from pyvalid.study.records import flatten, rebuild
from pyvalid.study.shelf import Shelf
from pyvalid.support.errors import EngineError, InputError, some
from pyvalid.support.progress import Advance, progress_bar
from pyvalid.support.threads import map_groups

# Each sample in a chunk has a fixed cost, so chunks are joined until they have this many counts for each, or in all.
_ENTRIES_A_SAMPLE, _MOST_ENTRIES = 50_000, 2**25
# With fewer counts above zero than this, the cells are read once and held for the other passes.
_MOST_HELD = 2**26


@dataclass(frozen=True, eq=False)
class Work:
    stream: CountStream
    groups: Sequence[Arrangement]
    screened: Sequence[Sequence[Screened]]
    keep_artefacts: bool
    size_factors: NDArray[np.float64] | None
    rescale: bool
    keep_strays: bool
    check_droplets: bool
    subset_entries: int

    def run(self, placement: Placement) -> list[GroupFit | str]:
        """Each group's fit, or why it was refused. Where the work is placed does not change them."""
        if placement.scheduler is None and placement.checkpoint is None:
            return self._here(placement.progress)
        count = len(self.groups)
        done = replicate(self._one, count, seed=0, identity=self._identity(), label="fitting", placement=placement)
        for failure in done.failures.values():
            if not failure.refused:
                raise EngineError(f"A group could not be fitted: {failure.reason}")
        return [
            done.failures[at].reason if at in done.failures else rebuild(GroupFit, done.records[at])
            for at in range(count)
        ]

    def _here(self, progress: bool) -> list[GroupFit | str]:
        runs, shelf = batches(self.groups, len(self.stream.genes)), Shelf()
        tallies, shares = self._tally(runs[0], progress), np.zeros(len(self.groups))

        def fit(index: int) -> GroupFit | str:
            def within(done: float, total: float, note: str = "") -> None:
                shares[index] = done / total
                advance(shares.sum(), len(shares))

            try:
                return self._fit(index, tallies.pop(index), within)
            except InputError as error:
                return str(error)

        found = list[GroupFit | str]()
        with progress_bar("fitting", show=progress) as advance:
            for run in runs:
                tallies = tallies or self._tally(run, progress=False)
                found += map(shelf.keep, map_groups(fit, run))
        return found

    def _one(self, index: int, rng: np.random.Generator) -> dict[str, NDArray]:
        """A replicate. It reads only its own group's cells, and has no use for the random stream."""
        return flatten(self._fit(index, self._tally([index], progress=False)[index]))

    def _fit(self, index: int, tallied: Tallied, *advance: Advance) -> GroupFit:
        group = self.groups[index]
        if group.design.changes and len(empty := group.design.samples[~tallied.totals.any(axis=0)]):
            raise InputError(
                f"The cells of {some(empty)} have no counts at all, so they cannot serve as a replicate. "
                "Check how the samples were merged, or leave those cells out with `min_cell_counts=1`."
            )
        tally, handling = allow_for(self.screened[index], group.sample, tallied, act=not self.keep_artefacts)
        fit = GroupFit.of(replace(tallied, tally=tally), group, *advance)
        return replace(fit, handling=handling, notes=(*fit.notes, *handling.notes()))

    def _tally(self, run: Sequence[int], progress: bool) -> dict[int, Tallied]:
        groups = [self.groups[index] for index in run]
        used = np.flatnonzero(np.any([group.sample >= 0 for group in groups], axis=0))
        stream = self.stream if len(used) == len(self.stream.cells) else self.stream.select(cells=used)
        samples = [group.sample[used] for group in groups]
        held = [*_joined(stream, samples)] if _is_small(stream) else None
        passes, done = 3, 0

        def chunks() -> Iterator[sparse.csr_array]:
            nonlocal done
            totals: list[NDArray] | None = [] if self.check_droplets and not done else None
            prints: list[NDArray] | None = None if done else []
            for chunk in held or _joined(stream, samples):
                yield chunk
                advance(done := done + chunk.shape[0], passes * len(used))
                if totals is not None:
                    totals.append(chunk.sum(axis=1))
                if prints is not None:
                    prints.append(fingerprints(chunk))
            if totals:
                refuse_empty_droplets(np.concatenate(totals))
            if prints:
                everyone = np.concatenate(prints)
                for group, sample in zip(groups, samples, strict=True):
                    refuse_copies(everyone, sample, group.design.samples)

        with progress_bar("reading", show=progress and held is None) as advance:
            factors = None if self.size_factors is None else self.size_factors[used]
            options: dict[str, Any] = {"rescale": self.rescale, "most_strays": 0 if self.keep_strays else None}
            options |= {"covariates": [*map(covariates_of, groups)], "subset_entries": self.subset_entries}
            tallies = tally_groups(
                chunks, len(stream.genes), samples, size_factors=factors, least_counts=LEAST_COUNTS, **options
            )
        for tallied in tallies:
            tallied.set_aside["cell"] = used[tallied.set_aside["cell"]].astype(np.int32)
        return dict(zip(run, tallies, strict=True))

    def _identity(self) -> dict[str, Any]:
        """What a checkpoint must match. A file that is not in memory counts by its parts' sizes and times."""
        digest = hashlib.sha256(self.stream.known.digest().encode())
        profiles = {id(each.profiles): each.profiles for parts in self.screened for each in parts}.values()
        for array in (self.size_factors, *profiles, *(group.sample for group in self.groups)):
            digest.update(b"-" if array is None else array.tobytes())
        for group in self.groups:
            digest.update(group.cell_covariates.to_numpy(float).tobytes())
        if (unread := self.stream.unread) is not None:
            path = unread.matrix.path
            stats = [file.stat() for file in (sorted(path.rglob("*")) if path.is_dir() else [path])]
            digest.update(repr([unread.matrix, [(stat.st_size, stat.st_mtime_ns) for stat in stats]]).encode())
        designs = [group.design.describe() for group in self.groups]
        return {
            "command": "fit_study",
            "data": digest.hexdigest(),
            "designs": designs,
            "rescale": self.rescale,
            "keep_strays": self.keep_strays,
            "keep_artefacts": self.keep_artefacts,
        }


def covariates_of(arranged: Arrangement) -> Covariates | None:
    """The terms of ``adjust`` that vary within a sample, if there are any."""
    values, level = arranged.cell_covariates.to_numpy(float).T, arranged.design.strata
    return Covariates.of(values, level[arranged.sample[arranged.sample >= 0]]) if len(values) else None


def _is_small(stream: CountStream) -> bool:
    """A file whose layout does not tell its size is taken for large."""
    return (unread := stream.unread) is None or 0 < unread.matrix.entries()[unread.cells].sum() <= _MOST_HELD


def _joined(stream: CountStream, samples: Sequence[NDArray]) -> Iterator[sparse.csr_array]:
    """``samples`` has each cell's in each group, or -1."""
    waiting, start = list[sparse.csr_array](), 0
    for chunk in stream.chunks():
        waiting.append(chunk.matrix)
        present = sum(np.count_nonzero(np.bincount(each[start : chunk.cells.stop] + 1)[1:]) for each in samples)
        enough = sum(matrix.nnz for matrix in waiting) >= min(_MOST_ENTRIES, _ENTRIES_A_SAMPLE * present)
        if enough or chunk.cells.stop >= len(stream.cells):
            whole = sparse.vstack(waiting, format="csr") if len(waiting) > 1 else chunk.matrix
            waiting, start = [], chunk.cells.stop
            yield whole
