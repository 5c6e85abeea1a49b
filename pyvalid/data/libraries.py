"""A sample sheet that names a file or folder of counts for each library, read as one study."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.data.assay import Tell, as_text, check_names
from pyvalid.data.counts import Counts
from pyvalid.data.formats.delimited import existing, is_number, open_rows, read_table, typed
from pyvalid.data.panels import with_panels
from pyvalid.data.stream import CountStream, Unread
from pyvalid.support.errors import InputError, some
from pyvalid.support.files import also_protect
from pyvalid.support.wording import amount

_ENDINGS = (".csv", ".tsv", ".txt", ".xlsx")
_MOST_BYTES = 2**21
_NAME_HEADING = re.compile(r"(?i)(sample|library)[ _.-]?(id|name)?")
# Where Cell Ranger's `count` and `multi` leave the cells' matrix, below a sample's folder.
_FILTERED = [
    f"{folder}{prefix}filtered_feature_bc_matrix{ending}"
    for folder in ("outs/", "", "count/")
    for prefix in ("", "sample_")
    for ending in (".h5", "")
]


def library_sheet(source: Any) -> pd.DataFrame | None:
    """The source as a sheet with a column ``path``, or None if it is anything else."""
    if isinstance(source, pd.DataFrame):
        headings = [*as_text(source.columns)]
    elif isinstance(source, str | os.PathLike) and _may_be_sheet(existing(source)):
        try:
            with open_rows(existing(source)) as (headings, _):
                pass
        except InputError:  # The reader of counts explains it.
            return None
    else:
        return None
    if len(found := [heading for heading in headings if heading.lower() == "path"]) != 1:
        return None
    if isinstance(source, pd.DataFrame):
        sheet = source.reset_index(drop=source.index.name in (None, *headings))
    else:
        sheet = read_table(source).apply(typed)
    sheet = sheet.rename(columns={found[0]: "path"}).drop(columns="", errors="ignore")
    # A fly has a gene called path, so numbers under that heading are counts, unless they name folders.
    counts = all(is_number(text) and not (_place(source).parent / text).exists() for text in as_text(sheet["path"]))
    return None if counts else sheet


def _place(source: Any) -> Path:
    return Path() if isinstance(source, pd.DataFrame) else existing(source)


def _may_be_sheet(path: Path) -> bool:
    return path.suffix.lower() in _ENDINGS and path.is_file() and path.stat().st_size < _MOST_BYTES


def open_libraries(
    sheet: pd.DataFrame, source: Any, open_one: Callable[[Path, Tell], CountStream], tell: Tell, *, need_spikes: bool
) -> CountStream:
    """All the libraries' cells, with the sheet's columns. Each cell's name starts with that of its library.

    Spike-ins that differ between the libraries are refused if the caller may ``need_spikes``, and otherwise left out.
    """
    check_names(as_text(sheet.columns), "column", "the sample sheet")
    place = _place(source)
    paths = [_located(text, place.parent) for text in as_text(sheet["path"])]
    if (twice := pd.Index(paths).duplicated(keep=False)).any():
        raise InputError(
            f"The sample sheet lists one library twice: {some(sheet['path'][twice])}. Give each row counts of its own. "
            "For a library that pools several donors, list it once and name each cell's donor with `cell_table`."
        )
    also_protect(paths)
    names, said = _names(sheet), dict[str, list[str]]()

    def opened(name: str, path: Path) -> CountStream:
        try:
            return open_one(path, lambda note: said.setdefault(note, []).append(name))
        except InputError as error:
            raise InputError(f"Library {name!r} of the sample sheet cannot be used. {error}") from None

    parts = [*map(opened, names, paths)]
    for note, where in said.items():
        tell(f"In {'every library' if len(where) == len(parts) else some(where, 3)}: {note}")
    genes, places = _all_genes(parts, names)
    library = np.repeat(np.arange(len(parts)), [len(part.cells) for part in parts])
    about = sheet.drop(columns="path").assign(**{} if "sample" in sheet else {"sample": names}).iloc[library]
    cells = pd.concat([part.cell_table for part in parts]).drop(columns=about.columns, errors="ignore")
    cells = pd.concat([table.set_axis(names[library] + "_" + cells.index) for table in (about, cells)], axis=1)
    check_names(cells.index, "cell", "the sample sheet's libraries")
    measured = np.column_stack([np.isin(np.arange(len(genes)), at) for at in places])
    genes, cells = with_panels(genes, cells, measured, library)
    molecules = parts[0].molecules
    if len(odd := names[[not part.molecules.equals(molecules) for part in parts]]):
        unlike = f"The spike-ins of {some(odd)} are not those of {names[0]!r}"
        if need_spikes:
            raise InputError(f"{unlike}. Give `no_spikes=True`.")
        tell(f"{unlike}, so all were left out.")
        parts, molecules = [part.select(spikes=np.arange(0)) for part in parts], molecules.iloc[:0]
    known = Counts.from_arrays(
        sparse.csr_array((len(genes), len(cells))),
        genes=genes.index,
        cells=cells.index,
        molecules=molecules,
        cell_table=cells,
        gene_table=genes,
    )
    rows = np.arange(len(genes) + len(molecules))
    stamps = tuple((str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in _files(paths))
    matrix = Libraries(place if place.is_file() else paths[0], (len(rows), len(cells)), stamps, parts, places)
    tell(f"Read {amount(len(cells), 'cell')} from the sheet's {len(parts):,} libraries.")
    stream = CountStream(known, Unread(matrix, rows[: len(genes)], rows[len(genes) :], np.arange(len(cells)), False))
    return stream if any(part.unread for part in parts) else replace(stream, known=stream.read(), unread=None)


@dataclass(frozen=True, eq=False)
class Libraries:
    """Several streams side by side, read as a StoredMatrix is. Its features are the genes and then the spike-ins."""

    path: Path
    """The sheet, or the first library if the sheet is not a file."""
    shape: tuple[int, int]
    stamps: tuple[tuple[str, int, int], ...]
    """Each file's name, size and time, by which a checkpoint tells that one has changed."""
    parts: list[CountStream] = field(repr=False)
    places: list[NDArray[np.intp]] = field(repr=False)
    """Where each part's genes stand among them all."""

    def entries(self) -> NDArray[np.int64]:
        return np.concatenate(
            [
                part.unread.matrix.entries()[part.unread.cells]
                if part.unread
                else np.bincount(part.known.matrix.indices, minlength=len(part.cells))
                for part in self.parts
            ]
        )

    def blocks(self, cells: NDArray[np.intp]) -> Iterator[sparse.csr_array]:
        starts = np.cumsum([0, *(len(part.cells) for part in self.parts)])
        wanted = np.split(cells, np.searchsorted(cells, starts[1:-1]))
        for part, places, start, at in zip(self.parts, self.places, starts, wanted, strict=False):
            for _, own, spikes in part.select(cells=at - start).chunks() if len(at) else ():
                shape = own.shape[0], self.shape[0] - len(spikes)
                block = sparse.csr_array((own.data, places[own.indices], own.indptr), shape=shape)
                yield sparse.hstack([block, sparse.csr_array(spikes.T)], format="csr") if len(spikes) else block


def _located(text: str, folder: Path) -> Path:
    """A relative path starts from the sheet's folder, or failing that from the working one."""
    if not text:
        raise InputError("A row of the sample sheet has no path. Fill it in, or remove the row.")
    given = Path(text).expanduser()
    path = existing(given if given.exists() and not (folder / given).exists() else folder / given)
    return next((path / inner for inner in _FILTERED if (path / inner).exists()), path).resolve()


def _files(paths: list[Path]) -> Iterator[Path]:
    for path in paths:
        yield from sorted(path.rglob("*")) if path.is_dir() else [path]


def _names(sheet: pd.DataFrame) -> pd.Index:
    """From a column of samples or libraries, or else a part of the paths, or else the rows' numbers.

    Names reach every result, so no other column is used: it might identify people.
    """
    headed = [as_text(sheet[name]) for name in sheet if _NAME_HEADING.fullmatch(str(name))]
    parts = [Path(text).parts[::-1] for text in as_text(sheet["path"])]
    of_paths = [as_text([part.split(".")[0] for part in each]) for each in zip(*parts, strict=False)]
    numbers = as_text(np.arange(len(sheet)) + 1)
    return next(text for text in (*headed, *of_paths, numbers) if text.is_unique and "" not in text)


def _all_genes(parts: list[CountStream], names: pd.Index) -> tuple[pd.DataFrame, list[NDArray[np.intp]]]:
    """The table of every gene in any library, and where each library's stand in it.

    Symbols change between references, so genes are matched by their IDs if every library has those.
    """
    tables = [part.gene_table for part in parts]
    by_id = all("gene_ids" in table and table["gene_ids"].is_unique for table in tables)
    keys = [as_text(table["gene_ids"] if by_id else table.index) for table in tables]
    for name, own in zip(names, keys, strict=True):
        if 2 * own.isin(keys[0]).sum() < min(len(own), len(keys[0])):
            raise InputError(
                f"Libraries {names[0]!r} and {name!r} share few genes: one has {some(keys[0], 2)}, and the other "
                f"{some(own, 2)}. Count them against one reference, and name their genes alike."
            )
    listed = keys[0].append(keys[1:])
    genes, distinct = pd.concat(tables)[~listed.duplicated()], listed.unique()
    genes.index = genes.index.where(~genes.index.duplicated(), genes.index + "_" + distinct)
    return genes, [distinct.get_indexer(own) for own in keys]
