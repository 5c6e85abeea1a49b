"""Opening the analysed cells together with the rest of their tissue, which ``where`` may have left out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pyvalid.data.assay import Tell
from pyvalid.data.cells import columns_of
from pyvalid.data.opening import open_counts
from pyvalid.data.stream import CountStream
from pyvalid.data.where import column_of
from pyvalid.study.artefacts.screening import Screened, screen
from pyvalid.study.artefacts.tissue import names_types, type_column
from pyvalid.study.design.samples import Arrangement
from pyvalid.support.errors import InputError


@dataclass(frozen=True, eq=False)
class Surroundings:
    tissue: CountStream
    """The cells that meet every condition of ``where`` but those on the cell type."""
    cell_type: str | None
    libraries: Sequence[str]
    """The columns that together name the cells that were handled together."""

    @classmethod
    def open(
        cls,
        source: Any,
        reading: Mapping[str, Any],
        *,
        columns: Sequence[str | None],
        libraries: Sequence[str | None],
        by: str | None,
        cell_type: str | None,
        tell: Tell,
    ) -> tuple[Self, CountStream]:
        """The surroundings, and the cells that ``open_counts`` gives under the options of ``reading``."""
        where, batch = reading.get("where"), reading.get("batch")
        named = [name for name in (*libraries, batch) if name is not None]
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
        cell_type = cell_type or type_column(table, [by, *(column_of(key, table.columns) for key in late)], named)
        return cls(tissue, cell_type, named), stream

    def screen(self, stream: CountStream, groups: Mapping[str, Arrangement], ambient: Any) -> dict[str, Screened]:
        """Find the foreign cells and the ambient profile of each group of the ``stream``'s cells."""
        group = np.full(len(stream.cells), -1)
        for at, (name, arranged) in enumerate(groups.items()):
            if (group[arranged.sample >= 0] >= 0).any():  # as the group of an interaction holds the others' cells
                rest = {other: each for other, each in groups.items() if other != name}
                return self.screen(stream, rest, ambient) | self.screen(stream, {name: arranged}, ambient)
            group[arranged.sample >= 0] = at
        found = screen(self.tissue, stream, group, cell_type=self.cell_type, libraries=self.libraries, ambient=ambient)
        return dict(zip(groups, found, strict=True))


def sound_cells(screened: Mapping[str, Screened], cells: int) -> NDArray[np.bool_]:
    """Which of the study's cells are not foreign."""
    sound = np.ones(cells, bool)
    for found in screened.values():
        sound[found.foreign["cell"].to_numpy()] = False
    return sound
