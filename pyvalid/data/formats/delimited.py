"""Delimited text as people save it: any usual separator, a title above the header, empty rows and columns."""

import bz2
import csv
import gzip
import lzma
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pandas as pd

from pyvalid.data.assay import as_text
from pyvalid.data.formats import workbook
from pyvalid.support.errors import InputError
from pyvalid.support.files import PathLike

type TableSource = PathLike | pd.DataFrame | pd.Series

MISSING = frozenset({"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "<NA>"})
_OPENERS: dict[str, Callable[..., IO[str]]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_SEPARATORS = "\t,;| "
_SAMPLE_LINES = 50
# Narrower than float(): '007' and '1e5' are likelier to be labels, and R and Python write exponents with a sign.
_PLAIN_NUMBER = r"[-+]?(?:0|[1-9]\d{0,14})(?:[.,]\d+)?(?:[eE][-+]\d+)?"
_THOUSANDS_OR_DECIMAL = r"[-+]?[1-9]\d{0,2},\d{3}"


class Row(NamedTuple):
    line: int
    fields: list[str]


def existing(source: PathLike) -> Path:
    """The path of a file or folder that is there."""
    path = Path(source).expanduser()
    try:
        path.stat()
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Check the path.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    return path


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    """Open UTF-8 text, compressed or not, and explain whatever goes wrong while it is read."""
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding="utf-8-sig", newline="") as text:
            yield text
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not UTF-8 text. Save it as 'CSV UTF-8', or if it is compressed, end its name in .gz."
        ) from error
    except (OSError, EOFError, csv.Error, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error


@contextmanager
def _open_fields(path: Path, sheet: str | None) -> Iterator[Iterator[Row]]:
    if path.suffix.lower() in workbook.ENDINGS:
        with workbook.open_sheet(path, sheet) as rows:
            yield _filled(enumerate(rows, 1))
    else:
        with open_text(path) as text:
            lines = list(islice(text, _SAMPLE_LINES))
            yield _split(chain(lines, text), max(_SEPARATORS, key=lambda candidate: _regularity(lines, candidate)))


@contextmanager
def open_rows(path: Path, *, sheet: str | None = None) -> Iterator[tuple[list[str], Iterator[Row]]]:
    """The header of the table in a text file or a workbook, and its rows, each with exactly as many fields.

    A header that is one field short, as R writes it, gains a blank first field.
    """
    with _open_fields(path, sheet) as rows:
        sample = list(islice(rows, _SAMPLE_LINES))
        if not sample:
            raise InputError(f"{path} is empty.")
        filled = [[at for at, field in enumerate(row.fields) if field.strip()] for row in sample]
        margin = min(at[0] for at in [at for at in filled if len(at) > 1] or filled)  # A title may stand further left.
        sample = [Row(line, fields[margin:]) for line, fields in sample if len(fields) > margin]
        start, header = _find_header(sample)
        rest = (Row(line, fields[margin:]) for line, fields in rows) if margin else rows
        yield header, _fitted(chain(sample[start + 1 :], rest), header, path)


def read_table(source: TableSource) -> pd.DataFrame:
    """A small table with every column, the names included, as a column. Text from a file stays text."""
    if isinstance(source, pd.Series | pd.DataFrame):
        table = pd.DataFrame(source)
        table = table.set_axis(as_text(table.columns), axis=1)
        if not isinstance(table.index, pd.RangeIndex):
            table.insert(0, "", as_text(table.index), allow_duplicates=True)
        return table.reset_index(drop=True)
    path = existing(source)
    with open_rows(path) as (header, body):
        return pd.DataFrame([[field.strip() for field in row.fields] for row in body], columns=header, dtype=str)


def is_number(text: str) -> bool:
    """Whether the text is a number, with a decimal point or comma."""
    return bool(re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", text.strip()))


def looks_numeric(text: str) -> bool:
    """Whether the text was meant as a number, even in a form that ``numbers`` refuses."""
    return is_number(text) or bool(re.fullmatch(r"[-+]?\d[\d.,'\s]*%?", text.strip()))


def numbers(texts: Iterable[str]) -> np.ndarray:
    """Parse numbers, with NaN for a missing one. Raises ValueError, whose text quotes the value at fault."""
    values = [text.strip() for text in texts]
    for value in values:
        if value not in MISSING and not is_number(value):
            raise ValueError(f"{value!r}, which is not a plain number")
    commas = [value for value in values if "," in value]
    if commas and (
        any("." in value for value in values) or all(re.fullmatch(_THOUSANDS_OR_DECIMAL, v) for v in commas)
    ):
        raise ValueError(f"{commas[0]!r}, whose comma could mark either thousands or decimals")
    return np.array(["nan" if value in MISSING else value.replace(",", ".") for value in values], dtype=float)


def without_zero_decimals(text: str) -> str:
    """'1' for '1.0' or '1,00'. Any other text stays, '1,000' too."""
    return re.sub(r"^(-?\d+)(?:\.0+|,00?)$", r"\1", text)


def typed(column: pd.Series) -> pd.Series:
    """A column of text as numbers where that merges no two labels. Otherwise only a blank counts as missing."""
    present = column[~column.isin(MISSING)]
    if len(present) and present.str.fullmatch(_PLAIN_NUMBER).all():
        try:
            values = pd.Series(numbers(column), index=column.index)
        except ValueError:
            return column
        if values.nunique() == len({*map(without_zero_decimals, present.unique())}):
            return values.astype(np.int64) if (values % 1 == 0).all() and values.abs().max() < 2**53 else values
    return column.mask(column == "")


def _split(lines: Iterable[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return _filled((reader.line_num, fields) for fields in reader)


def _filled(rows: Iterable[tuple[int, list[str]]]) -> Iterator[Row]:
    """The rows that hold anything, without their blank last fields."""
    for line, fields in rows:
        while fields and not fields[-1].strip():
            fields.pop()
        if fields and not (fields[0].startswith("#") and len(fields) == 1):
            yield Row(line, fields)


def _usual_width(rows: list[Row]) -> tuple[int, int]:
    """The commonest number of fields, the larger on a tie, and how many rows have it."""
    return max(Counter(len(row.fields) for row in rows).items(), key=lambda item: item[::-1], default=(0, 0))


def _regularity(lines: list[str], separator: str) -> tuple[bool, bool, int]:
    """How well a separator splits the lines into a table. Spaces are the last resort, because names contain them."""
    try:
        rows = list(_split(lines, separator))
    except csv.Error:  # Under the wrong separator, a line of a wide table is one field past the csv module's limit.
        return False, False, 0
    width, times = _usual_width(rows)
    return width > 1, separator != " " and 2 * times >= len(rows), times


def _find_header(sample: list[Row]) -> tuple[int, list[str]]:
    width, _ = _usual_width(sample)

    def is_title(row: Row, below: Row) -> bool:
        if len(row.fields) == 1 and width == 2:  # Or else R's header for one column, which is a name just above data.
            return bool(re.search(r"[\s=]", row.fields[0])) or below.line > row.line + 1
        if len(row.fields) == width - 1:  # Likewise, unless words follow and numbers only come later.
            return _no_numbers(below) and not _no_numbers(sample[-1])
        return len(row.fields) < width

    start = next((at for at, row in enumerate(sample[:-1]) if not is_title(row, sample[at + 1])), len(sample) - 1)
    header = [field.strip() for field in sample[start].fields]
    return start, ["", *header] if len(header) == width - 1 and header[0] else header


def _no_numbers(row: Row) -> bool:
    return not any(is_number(field) or field in MISSING for field in row.fields[1:])


def _fitted(rows: Iterable[Row], header: list[str], path: Path) -> Iterator[Row]:
    for line, fields in rows:
        if len(fields) > len(header):
            raise InputError(
                f"Line {line:,} of {path} has {len(fields):,} fields, but the header has {len(header):,}. "
                "Look there for an extra value, or for a name that holds the separator and needs quotes."
            )
        yield Row(line, fields + [""] * (len(header) - len(fields)))
