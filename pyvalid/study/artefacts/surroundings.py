"""Opening the analysed cells together with the rest of their tissue, which ``where`` may have left out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pyvalid.data.assay import Tell
from pyvalid.data.cells import columns_of
from pyvalid.data.opening import open_counts
from pyvalid.data.stream import CountStream
from pyvalid.data.where import column_of, matching
from pyvalid.study.artefacts.leaving import should_leave_out
from pyvalid.study.artefacts.screening import Screened, screen
from pyvalid.study.artefacts.tissue import names_types, surely_types, type_column
from pyvalid.study.design.samples import Arrangement
from pyvalid.support.errors import InputError


@dataclass(frozen=True, eq=False)
class Surroundings:
    tissue: CountStream
    """The cells that meet every condition of ``where`` but those on the cell type."""
    cell_type: str | None
    is_given: bool
    """Whether the user named that column. The labels of one that was only found must not reach a result."""

    @classmethod
    def open(
        cls,
        source: Any,
        reading: Mapping[str, Any],
        *,
        columns: Sequence[str | None],
        design: Sequence[str | None],
        splitting: Sequence[str | None],
        cell_type: str | None,
        tell: Tell,
    ) -> tuple[Self, CountStream]:
        """The surroundings, and the cells that ``open_counts`` gives under the options of ``reading``.

        Of the ``columns`` that are needed, the ``splitting`` ones may hold cell types, and the ``design``'s cannot.
        """
        where, batch = reading.get("where"), reading.get("batch")
        named = [name for name in (*design, batch) if name is not None]
        if cell_type in named:
            raise InputError(f"`cell_type` tells the cells of one sample apart, so it cannot be {cell_type!r}.")
        late = {}
        if isinstance(where, Mapping):
            tested = {key: column_of(key, ()) for key in where}
            late = {key: where[key] for key, name in tested.items() if name == cell_type or names_types(name)}
            where = {key: value for key, value in where.items() if key not in late}
        shared: dict[str, Any] = {"need_molecules": False, "tell": tell}
        early = {**reading, "where": where, "batch": None if late else batch}
        stream = tissue = open_counts(source, columns=[*columns, cell_type], **shared, **early)
        if late:
            stream = open_counts(tissue, where=late, batch=batch, **shared)
            if len(stream.genes) < len(tissue.genes):
                tissue = tissue.select(genes=tissue.genes.isin(stream.genes))
        table = columns_of(tissue)
        choosing = [*splitting, *(column_of(key, table.columns) for key in late)]
        found = cell_type or type_column(table, choosing, named)
        if rest := {key: late[key] for key in late if tested[key] != found and not surely_types(tested[key])}:
            tissue = tissue.select(cells=matching(table, rest))
        return cls(tissue, found, found in (cell_type, *choosing)), stream

    def screen(
        self,
        stream: CountStream,
        groups: Mapping[str, Arrangement],
        samples: Sequence[str | None],
        ambient: Any,
        act: bool,
    ) -> dict[str, list[Screened]]:
        """Find the foreign cells and the ambient profile of each group of the ``stream``'s cells, part by part.

        The columns of ``samples`` together name a sample. A group has several parts if the cell type is among them, or
        if it overlaps earlier groups. Each foreign cell is marked as ``left_out`` or not, and none is unless it may
        ``act``.
        """
        part = np.full(len(stream.cells), -1)
        for at, arranged in reversed([*enumerate(groups.values())]):
            part[arranged.sample >= 0] = at
        used, table = part >= 0, columns_of(self.tissue)
        if self.cell_type is not None and self.cell_type in samples:
            types = stream.cell_table[self.cell_type].factorize()[0]
            part[used] = np.unique((part * (types.max() + 2) + types)[used], return_inverse=True)[1]
        libraries = [name for name in samples if name is not None and name in table and name != self.cell_type]
        options: dict[str, Any] = {"cell_type": self.cell_type, "show_labels": self.is_given, "ambient": ambient}
        found = screen(self.tissue, stream, part, libraries=libraries, **options)
        for at, each in enumerate(found):
            first = next(arranged for arranged in groups.values() if arranged.sample[each.cells[0]] >= 0)
            found[at] = replace(each, foreign=each.foreign.assign(left_out=act and should_leave_out(each, first)))
        return {name: [found[at] for at in np.unique(part[each.sample >= 0])] for name, each in groups.items()}


def sound_cells(screened: Mapping[str, Sequence[Screened]], cells: int) -> NDArray[np.bool_]:
    """Which of the study's cells are not left out as foreign."""
    sound = np.ones(cells, bool)
    for found in chain(*screened.values()):
        sound[found.foreign["cell"].to_numpy()[found.foreign["left_out"]]] = False
    return sound
