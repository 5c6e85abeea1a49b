"""A count table in delimited text, read row by row into a sparse matrix."""

import re
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

import numpy as np
from scipy import sparse

from pyvalid.data.assay import Assay, named
from pyvalid.data.delimited import MISSING, Row, is_number, looks_numeric, numbers, open_rows
from pyvalid.data.formats.layers import refuse_layer
from pyvalid.support.errors import InputError, some

_ANNOTATIONS = re.compile(
    r"(gene[ _.]?|effective[ _.]?)?length|entrez([ _.]?gene)?([ _.]?id)?|chr(omosome)?|start|end|strand|batch",
    re.IGNORECASE,
)
_POINT_AND_THREE = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_CORNER = re.compile(r"^$|gene|feature|symbol|name|id|cell|barcode|sample|index", re.IGNORECASE)
_GENE_HEADING = re.compile(r"(gene|feature)s?([ _.]?(id|name|symbol))?|symbol", re.IGNORECASE)
_IDS = re.compile(r"^$|gene|feature|entrez|id$|index", re.IGNORECASE)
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
        if not header[0] and _GENE_HEADING.fullmatch(header[1]) and is_number(sample[0].fields[1]):
            raise InputError(f"The header of {path} starts with {header[1]!r} but is one name short. Name every cell.")
        if _GENE_HEADING.fullmatch(header[-1]) and not _IDS.search(header[0]) and sample[0].fields[0].isdigit():
            raise InputError(f"The last column of {path} is {header[-1]!r}. Move the genes' names to the first.")
        names_at, values_at = _columns(header, sample)
        if not values_at:
            raise InputError(f"No column of {path} holds counts: line {sample[0].line} is {some(sample[0].fields)}.")
        names, columns, values = [], [], []
        for row in chain(sample, body):
            parsed = _parse(row, values_at, path)
            names.append(row.fields[names_at].strip())
            columns.append(np.flatnonzero(parsed != 0).astype(np.int32))
            values.append(parsed[columns[-1]])
    starts = np.cumsum([0, *map(len, columns)])
    matrix = sparse.csr_array((np.concat(values), np.concat(columns), starts), shape=(len(names), len(values_at)))
    used = {names_at, *values_at}
    others = [name for at, name in enumerate(header) if name and at not in used]
    notes = (f"Left out the columns that are not counts: {some(others)}.",) if others else ()
    return Assay(matrix, named(names), named([header[at] for at in values_at]), notes=notes)


def _columns(header: list[str], sample: list[Row]) -> tuple[int, list[int]]:
    """The positions of the names and of the counts. Columns of text, gene lengths and the like are not cells."""

    def is_text(at: int) -> bool:
        fields = {row.fields[at].strip() for row in sample}
        return not any(map(looks_numeric, fields)) and not fields <= MISSING

    def is_cell(at: int) -> bool:
        is_blank = not header[at] and not any(row.fields[at].strip() for row in sample)
        return not (is_blank or _ANNOTATIONS.fullmatch(header[at]) or is_text(at))

    # R and pandas write row numbers in front of a table whose names are in a column.
    numbered = not header[0] and all(row.fields[0].isdigit() for row in sample) and is_text(1)
    return int(numbered), [at for at in range(1, len(header)) if is_cell(at)]


def _parse(row: Row, wanted: list[int], path: Path) -> np.ndarray:
    fields = row.fields[1:] if len(wanted) == len(row.fields) - 1 else [row.fields[at] for at in wanted]
    place, joined = f"Line {row.line:,} of {path} ({row.fields[0][:60]!r})", "\t".join(fields)
    if not joined.strip():
        raise InputError(f"{place} has no counts. If it is a note, remove it; if counts are missing, fill them in.")
    # Beside a plain 12, 2.000 may be a German two thousand, and would pass for the count 2.
    points = joined.count(".")
    if 0 < points < len(fields) and any(field.isdigit() and field != "0" for field in fields):
        for field in filter(_POINT_AND_THREE.fullmatch, fields):
            raise InputError(
                f"{place} has {field!r}. If the point marks thousands, write the counts in digits only. "
                "If it marks decimals, the data look normalised; give the raw integer counts."
            )
    with suppress(ValueError):  # A missing value, a decimal comma or a mistake, which the slower parser tells apart.
        # Asked for integers, NumPy 2.2 would cast 5E-1, NaN and Inf to them.
        kind = float if any(mark in joined for mark in ".eEnN") else np.int64
        return np.loadtxt([joined], kind, delimiter="\t", comments=None).reshape(len(fields))
    try:
        return numbers(fields)
    except ValueError as error:
        raise InputError(f"{place} has {error}. Write raw counts in digits only.") from None
