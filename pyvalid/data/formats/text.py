"""A count table in delimited text, read row by row into a sparse matrix."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
from scipy import sparse

from pyvalid.data.assay import Assay, named
from pyvalid.data.delimited import MISSING, Row, is_number, numbers, open_rows
from pyvalid.data.formats.layers import refuse_layer
from pyvalid.errors import InputError, some

_FEATURE_COUNTS = ["Chr", "Start", "End", "Strand", "Length"]
_ANNOTATIONS = re.compile(r"(gene[ _.]?|effective[ _.]?)?length|entrez([ _.]?gene)?([ _.]?id)?", re.IGNORECASE)
_CORNER = re.compile(r"^$|gene|feature|symbol|name|id|cell|barcode|sample|index", re.IGNORECASE)
_SAMPLE_ROWS = 100


def read(path: Path, layer: str | None) -> Assay:
    refuse_layer(layer, "a text table")
    with open_rows(path) as (header, body):
        sample = list(islice(body, _SAMPLE_ROWS))
        if not sample or len(header) < 2:
            raise InputError(
                f"{path} holds no table of counts. It needs a header of cell names, then a row for each gene, "
                "with commas, tabs, semicolons or spaces between the values."
            )
        if all(map(is_number, header[1:])) and not _CORNER.search(header[0]):
            raise InputError(
                f"{path} seems to have no header: it starts {some(header, 4)}. "
                "Add a first line with 'gene' and then the cells' names."
            )
        names_at, values_at = _columns(header, sample)
        if not values_at:
            raise InputError(f"No column of {path} holds counts: line {sample[0].line} is {some(sample[0].fields)}.")
        names, columns, values = [], [], []
        for row, parsed in _parse(chain(sample, body), header, values_at, path):
            names.append(row.fields[names_at].strip())
            columns.append(np.flatnonzero(parsed).astype(np.int32))
            values.append(parsed[columns[-1]])
    starts = np.cumsum([0, *map(len, columns)])
    matrix = sparse.csr_array((np.concat(values), np.concat(columns), starts), shape=(len(names), len(values_at)))
    used = {names_at, *values_at}
    others = [name for at, name in enumerate(header) if name and at not in used]
    notes = (f"Left out the columns that are not counts: {some(others)}.",) if others else ()
    return Assay(matrix, named(names), named([header[at] for at in values_at]), notes=notes)


def _columns(header: list[str], sample: list[Row]) -> tuple[int, list[int]]:
    """The positions of the names and of the counts. Columns of text or of gene lengths are not cells."""

    def is_text(at: int) -> bool:
        fields = [row.fields[at].strip() for row in sample]
        return not any(re.match(r"[-+$]?[\d.,' ]+%?$", f) or is_number(f) for f in fields) and not {*fields} <= MISSING

    def is_cell(at: int) -> bool:
        if not header[at] and not any(row.fields[at].strip() for row in sample):
            return False
        return is_number(sample[0].fields[at]) or not is_text(at)

    first = 1 + len(_FEATURE_COUNTS) if header[1:6] == _FEATURE_COUNTS else 1
    # R and pandas write row numbers in front of a table whose names are in a column.
    numbered = not header[0] and all(row.fields[0].isdigit() for row in sample) and is_text(1)
    return int(numbered), [
        at for at in range(first, len(header)) if is_cell(at) and not _ANNOTATIONS.fullmatch(header[at])
    ]


def _parse(rows: Iterable[Row], header: list[str], wanted: list[int], path: Path) -> Iterator[tuple[Row, np.ndarray]]:
    whole = len(wanted) == len(header) - 1
    for row in rows:
        fields = row.fields[1:] if whole else [row.fields[at] for at in wanted]
        try:
            parsed = np.array(fields, dtype=float)
        except ValueError:
            parsed = _parse_slowly(fields, row, path)
        yield row, parsed


def _parse_slowly(fields: list[str], row: Row, path: Path) -> np.ndarray:
    place = f"Line {row.line:,} of {path} ({row.fields[0][:60]!r})"
    if not any(field.strip() for field in fields):
        raise InputError(f"{place} has no counts. If it is a note, remove it; if counts are missing, fill them in.")
    try:
        return numbers(fields)
    except ValueError as error:
        raise InputError(f"{place} has {error}. Write raw counts in digits only.") from None
