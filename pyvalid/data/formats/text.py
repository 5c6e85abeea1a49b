"""A count table in delimited text or in a workbook, read row by row into a sparse matrix."""

import re
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from pyvalid.data.assay import Assay, as_text
from pyvalid.data.formats import workbook
from pyvalid.data.formats.delimited import MISSING, Row, is_number, looks_numeric, numbers, open_rows, typed
from pyvalid.data.formats.layers import refuse_layer
from pyvalid.data.formats.tables import not_numbers, require_header
from pyvalid.data.rules.names import BARCODE, describes_cells, describes_genes, is_heading
from pyvalid.data.rules.values import ROUND_ADVICE
from pyvalid.support.errors import InputError, some

_POINT_AND_THREE = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_GENE_HEADING = re.compile(r"(gene|feature)s?([ _.]?(id|name|symbol))?|symbol", re.IGNORECASE)
_IDS = re.compile(r"^$|gene|feature|entrez|id$|index", re.IGNORECASE)
_CELL_NAME = re.compile(rf"[A-Za-z].*\d$|{BARCODE}")
_SAMPLE_ROWS = 100
# Rows of text among the first so many describe the columns. Further down they are mistakes.
_HEAD_ROWS = 20


def read(path: Path, layer: str | None) -> Assay:
    if path.suffix.lower() not in workbook.ENDINGS:
        refuse_layer(layer, "a text table")
    with open_rows(path, sheet=layer) as (header, body):
        sample = list(islice(body, _SAMPLE_ROWS))
        names_at, values_at = _columns(header, sample, path)
        headings = as_text(header)
        text_at = [at for at in sorted({*range(len(header))} - {names_at, *values_at}) if header[at]]
        # A column such as `Chr` or `Start` may mix numbers with text, and is left out later.
        mixed = np.flatnonzero((describes_genes(headings) | describes_cells(headings))[values_at]).tolist()
        mixed = mixed if len(mixed) < len(values_at) else []
        labels = {row.line: row for row in sample[:_HEAD_ROWS] if _is_labels(row, names_at, values_at)}
        is_plain = values_at == [*range(1, len(header))]
        about, columns, values, ambiguity = [], [], [], None
        for row in chain((row for row in sample if row.line not in labels), body):
            fields = row.fields[1:] if is_plain else [row.fields[at] for at in values_at]
            place = f"Line {row.line:,} of {path} ({row.fields[names_at][:60]!r})"
            parsed = _parse(fields, mixed, place)
            ambiguity = ambiguity or _ambiguity(fields, mixed, parsed, place)
            about.append([row.fields[at].strip() for at in [names_at, *text_at]])
            columns.append(np.flatnonzero(parsed != 0).astype(np.int32))
            values.append(parsed[columns[-1]])
    if not about:
        raise InputError(f"No row of {path} holds counts: line {sample[0].line} is {some(sample[0].fields)}.")
    starts = np.cumsum([0, *map(len, columns)])
    matrix = sparse.csr_array((np.concat(values), np.concat(columns), starts), shape=(len(about), len(values_at)))
    names, *texts = zip(*about, strict=True)
    of_rows = dict(zip(headings[text_at], texts, strict=True))
    of_columns = {row.fields[names_at].strip(): [row.fields[at].strip() for at in values_at] for row in labels.values()}
    features, cells = (
        pd.DataFrame({name: typed(pd.Series(text, index, dtype=str)).array for name, text in table.items()}, index)
        for table, index in [(of_rows, as_text(names)), (of_columns, headings[values_at])]
    )
    notes = not_numbers("columns", [*of_rows]) + not_numbers("rows", [*of_columns])
    return Assay(matrix, features, cells, corner=header[names_at], notes=notes, ambiguity=ambiguity)


def _columns(header: list[str], sample: list[Row], path: Path) -> tuple[int, list[int]]:
    """The positions of the names and of the columns of numbers."""
    if not sample or len(header) < 2:
        raise InputError(
            f"{path} holds no table of counts. It needs a header of cell names, then a row for each gene, "
            "with commas, tabs, semicolons or spaces between the values."
        )
    if not header[0] and _GENE_HEADING.fullmatch(header[1]) and is_number(sample[0].fields[1]):
        raise InputError(f"The header of {path} starts with {header[1]!r} but is one name short. Name every cell.")

    def is_text(at: int) -> bool:
        fields = {row.fields[at].strip() for row in sample}
        return not any(map(looks_numeric, fields)) and not fields <= MISSING

    def is_blank(at: int) -> bool:
        return not header[at] and not any(row.fields[at].strip() for row in sample)

    names_at, starts_with_numbers = 0, all(is_number(row.fields[0]) for row in sample)
    if starts_with_numbers and not header[0] and is_text(1):  # R and pandas write row numbers in front of the names.
        names_at = 1
    elif starts_with_numbers and _GENE_HEADING.fullmatch(header[-1]) and not _IDS.search(header[0]):
        names_at = len(header) - 1
    elif starts_with_numbers and _CELL_NAME.search(header[0]) and not is_heading(header[0]):
        raise InputError(
            f"{path} seems to have no genes' names: its first column, {header[0]!r}, holds numbers. "
            "Add a first column of names, under the heading 'gene'."
        )
    first = 0 if names_at == len(header) - 1 and header[0] else 1
    values_at = [at for at in range(first, len(header)) if not (at == names_at or is_blank(at) or is_text(at))]
    if not values_at:
        raise InputError(f"No column of {path} holds counts: line {sample[0].line} is {some(sample[0].fields)}.")
    require_header(header[names_at], [header[at] for at in values_at], path)
    return names_at, values_at


def _is_labels(row: Row, names_at: int, values_at: list[int]) -> bool:
    """Whether a row holds words and no number, or is named like a fact about the cells and holds some words."""
    present = [field for at in values_at if (field := row.fields[at].strip()) not in MISSING]
    if describes_cells(as_text([row.fields[names_at].strip()]))[0]:
        return not all(map(is_number, present))
    return len(present) >= max(2, len(values_at) / 2) and not any(map(looks_numeric, present))


def _parse(fields: list[str], mixed: list[int], place: str) -> np.ndarray:
    if not any(map(str.strip, fields)):
        raise InputError(f"{place} has no counts. If it is a note, remove it; if counts are missing, fill them in.")
    for at in mixed:
        fields[at] = fields[at] if is_number(fields[at]) and "," not in fields[at] else "NaN"
    joined = "\t".join(fields)
    with suppress(ValueError):  # A missing value, a decimal comma or a mistake, which the slower parser tells apart.
        # Asked for integers, NumPy 2.2 would cast 5E-1, NaN and Inf to them.
        kind = float if any(mark in joined for mark in ".eEnN") else np.int64
        return np.loadtxt([joined], kind, delimiter="\t", comments=None).reshape(len(fields))
    try:
        return numbers(fields)
    except ValueError as error:
        raise InputError(f"{place} has {error}. Write raw counts in digits only.") from None


def _ambiguity(fields: list[str], mixed: list[int], parsed: np.ndarray, place: str) -> str | None:
    """Beside a plain 12, 2.000 may be a German two thousand, and would pass for the count 2."""
    if parsed.dtype.kind != "f":
        return None
    counts = [fields[at] for at in np.flatnonzero(parsed).tolist() if at not in mixed]
    if any(map(str.isdigit, counts)) and (field := next(filter(_POINT_AND_THREE.fullmatch, counts), None)):
        return (
            f"{place} has {field!r}. If the point marks thousands, write the counts in digits only. If it marks "
            f"decimals, the values are not raw counts, and may be normalised. {ROUND_ADVICE}"
        )
    return None
