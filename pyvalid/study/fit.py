"""A fitted study, and its file."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.data.counts import Counts
from pyvalid.data.opening import open_counts
from pyvalid.data.stream import CountStream
from pyvalid.study.design.contrasts import parse_contrasts
from pyvalid.study.design.reading import read_back
from pyvalid.study.group import GroupFit
from pyvalid.study.per_sample import sample_table
from pyvalid.study.records import UNSAVED, flatten, rebuild
from pyvalid.support.errors import InputError, some
from pyvalid.support.files import PathLike, also_protect, writing
from pyvalid.support.hdf5_output import STUDY_MARK, write_hdf5
from pyvalid.support.options import public
from pyvalid.support.provenance import Provenance, Recorded, inherit
from pyvalid.support.wording import amount

ALL_CELLS = "all cells"
FORMAT = 1


@dataclass(frozen=True, eq=False, repr=False)
class StudyFit(Recorded):
    """The multi-sample model fitted to each group of a study's cells. Every list of genes is read from this.

    It holds the names of the genes, the cells and the samples, and the columns of the design, but no other column.
    """

    groups: Mapping[str, GroupFit]
    skipped: Mapping[str, str]
    """Why each of the other groups could not be fitted."""
    settings: Mapping[str, Any]
    """The arguments of ``fit_study`` that say what was fitted."""
    genes: pd.Index
    cells: pd.Index
    symbols: pd.Series | None = None
    spike_totals: NDArray[np.float64] | None = None
    """Each cell's counts of spike-ins, if there are any."""
    provenance: Provenance | None = None
    """How it was made, with notes of whatever was left out or assumed."""
    source: str | None = None
    """The file of the counts. A saved study holds only its name, and looks for it in its own folder."""
    reading: Mapping[str, Any] = field(default_factory=dict)
    """The options of ``open_counts`` that decide which numbers are read from that file."""
    stream: CountStream | None = field(default=None, metadata=UNSAVED)

    def own_notes(self) -> Iterator[str]:
        for name, group in self.groups.items():
            yield from (f"In {name}: " * (self.settings["by"] is not None) + each for each in group.notes)
        yield from (f"Skipped {name}: {reason}" for name, reason in self.skipped.items())

    def group(self, name: str | None = None) -> GroupFit:
        """The fit of one group of ``by``. The name may be left out if there is only one."""
        return self.groups[self.group_name(name)]

    def group_name(self, name: str | None) -> str:
        if name is None and len(self.groups) == 1:
            return next(iter(self.groups))
        if str(name) in self.skipped:
            raise InputError(f"{name} was skipped. {self.skipped[str(name)]}")
        if str(name) not in self.groups:
            raise InputError(f"Choose a `group` among {some(self.groups, 20)}" + (f", not {name!r}." if name else "."))
        return str(name)

    def read_back(self) -> list[str]:
        """The design in words."""
        used = np.zeros(len(self.cells), bool)
        for group in self.groups.values():
            used[group.members] = True
        return read_back([group.design for group in self.groups.values()], self.settings, int(used.sum()), len(used))

    def with_contrasts(self, contrast: str | Sequence[str]) -> Self:
        """The same study with these comparisons of levels, such as ``"B - C"``. No cell is read."""
        contrasts, groups, skipped = parse_contrasts(contrast, self.settings["levels"]), {}, dict(self.skipped)
        for name, group in self.groups.items():
            design = replace(group.design, contrasts=contrasts)
            try:
                notes = tuple(dict.fromkeys([*group.notes, *design.lacking()]))
                groups[name] = replace(group, design=design, notes=notes).with_changes(design.every_change)
            except InputError as error:
                skipped[name] = str(error)
        if not groups:
            raise InputError(skipped[name])
        return replace(self, groups=groups, skipped=skipped, settings={**self.settings, "contrast": [*contrasts]})

    def by_sample(self) -> pd.DataFrame:
        """Every gene in every sample: ``log_mu``, ``log_delta`` and ``epsilon``, each with its standard error."""
        tables = {name: sample_table(group, self.genes, self.symbols) for name, group in self.groups.items()}
        table = pd.concat(tables, names=["group"]).reset_index("group")
        return table.drop(columns="group") if self.settings["by"] is None else table

    def set_aside(self, group: GroupFit) -> pd.DataFrame:
        """A group's stray counts by gene: the ``cell``, the ``count``, and the ``cap`` at which it was censored."""
        table = group.set_aside
        return table.drop(columns="gene").assign(cell=self.cells[table["cell"]]).set_axis(self.genes[table["gene"]])

    def counts(self) -> CountStream:
        """The study's genes and cells, for work that needs the counts themselves. A saved study opens them again."""
        if self.stream is not None:
            return self.stream
        if self.source is None or not Path(self.source).exists():
            where = "were not in a file" if self.source is None else f"were in {self.source}, now not beside it"
            raise InputError(f"This needs the study's counts, which {where}. Give the counts in place of the study.")
        stream = open_counts(self.source, need_molecules=False, **self.reading)
        stream = stream.select(genes=stream.genes.isin(self.genes), cells=stream.cells.isin(self.cells))
        if not (stream.genes.equals(self.genes) and stream.cells.equals(self.cells) and self._adds_up(stream)):
            raise InputError(f"{self.source} has changed since the study was fitted. Fit it again.")
        return stream

    def group_counts(self, group: GroupFit, genes: NDArray[np.intp]) -> Counts:
        """Of some of a group's fitted genes, in rising order, in all its cells. A small group holds them itself."""
        genes, subset = np.asarray(genes), group.subset
        if subset is None or len(subset.positions) < len(group.members):
            matrix = self.counts().select(genes=group.fitted[genes], cells=group.members).read().matrix
        else:
            matrix = subset.counts[genes][:, np.argsort(subset.positions)]
        return Counts.from_arrays(matrix, genes=self.genes[group.fitted[genes]], cells=self.cells[group.members])

    def _adds_up(self, stream: CountStream) -> bool:
        group = min(self.groups.values(), key=lambda group: len(group.members))
        totals = sum(chunk.matrix.sum(axis=0) for chunk in stream.select(cells=group.members).chunks())
        return np.allclose(totals, group.molecules, rtol=0, atol=0.5)

    def save(self, path: PathLike, *, force: bool = False) -> Path:
        """Write the study to a file that ``load_study`` opens, and that the commands take in place of counts."""
        import h5py

        def write(stream: Any) -> None:
            with h5py.File(stream, "w") as file:
                file.attrs[STUDY_MARK] = FORMAT
                for name, array in arrays.items():
                    file.create_dataset(name, data=array, fletcher32=bool(array.size and array.ndim))

        arrays = flatten(replace(self, source=self.source and Path(self.source).name))
        with writing(path, force=force) as draft:
            write_hdf5(draft, write)
        return Path(path)

    def __str__(self) -> str:
        cells = sum(len(group.members) for group in self.groups.values())
        groups = f", in {amount(len(self.groups), 'group')}" * (self.settings.get("by") is not None)
        return f"{amount(len(self.genes), 'gene')} in {amount(cells, 'cell')}{groups}"

    def __repr__(self) -> str:
        return f"<StudyFit: {self}>"


def is_study(source: Any) -> bool:
    """Whether it is a StudyFit or the file of one."""
    if not isinstance(source, str | os.PathLike):
        return isinstance(source, StudyFit)
    import h5py

    try:
        with h5py.File(Path(source).expanduser(), "r", locking=False) as file:
            return STUDY_MARK in file.attrs
    except OSError:
        return False


@public()
def load_study(source: StudyFit | PathLike) -> StudyFit:
    """Open a study that ``StudyFit.save`` or ``--save`` wrote.

    Parameters
    ----------
    source
        Its file. A StudyFit is given back as it is.

    Returns
    -------
    StudyFit
        Whole, so that a new threshold or contrast needs no pass over the cells.
    """
    if isinstance(source, StudyFit):
        return source
    import h5py

    path = Path(source).expanduser()
    if not is_study(path):
        raise InputError(f"{path} is not a study that pyvalid saved, or it is damaged.")
    with h5py.File(path, "r", locking=False) as file:
        if (version := file.attrs[STUDY_MARK]) > FORMAT:
            raise InputError(f"{path} was written by a later pyvalid, in study format {version}. Upgrade.")
        try:
            study = rebuild(StudyFit, {name: array[()] for name, array in file.items()})
        except (OSError, KeyError, ValueError, TypeError) as error:
            raise InputError(f"{path} is damaged ({error}). Copy it again, or fit the study again.") from None
    if study.source is not None and (beside := path.resolve().parent / Path(study.source).name).exists():
        study = replace(study, source=str(beside))
        also_protect([beside])
    inherit(study)
    return study
