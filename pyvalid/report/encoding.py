"""Tables and summaries in the forms that a report's files hold them."""

import base64
import gzip
import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

FIRST_ROWS = 15
SCOPES = ("group", "contrast")
"""The columns for which a reader makes one choice for the whole page."""
# A longer table is compressed, and the browser unpacks it only when a reader sorts, searches or asks for more.
_MOST_PLAIN_ROWS = 200
_MOST_CHOICES = 40
_NAMES = {"gene", "symbol", "partner", "partner_symbol", "cell", "name"}
_LABELS = {"call", "reason", "verdict", "cause", *SCOPES}
_DIGITS = 4


def packed(data: bytes) -> str:
    return base64.b64encode(gzip.compress(data, compresslevel=1, mtime=0)).decode()


def packed_json(value: Any) -> str:
    return packed(json.dumps(value, separators=(",", ":")).encode())


def table_data(frame: pd.DataFrame, headers: Mapping[str, str | None] | None = None) -> dict[str, Any]:
    """What tables.js shows: ``columns``, or for a long table their first rows and the whole as ``packed``.

    There a column of floats is the bytes of whole numbers m and e, for m / 10^e, which take a tenth of the time that
    their digits do. ``keys`` are the frame's names, and ``header`` what the page calls them.
    """
    whole, headers = frame.reset_index(drop=all(name is None for name in frame.index.names)), headers or {}
    shown = [(str(key), column) for key, column in whole.items() if headers.get(key, key) is not None]
    keys, is_long = [key for key, _ in shown], len(frame) > _MOST_PLAIN_ROWS
    columns = [_decimals(column) if is_long and _is_float(column) else _column(column) for _, column in shown]
    kinds = [_kind(key, column) for key, column in zip(keys, columns, strict=True)]
    labels = {at: {*columns[at]} for at, kind in enumerate(kinds) if kind == "label"}
    choices = [
        (at, sorted(values - {None, ""}, key=str))
        for at, values in labels.items()
        if keys[at] in SCOPES or 1 < len(values) <= _MOST_CHOICES
    ]
    data = {"keys": keys, "header": [headers.get(key, key) for key in keys], "kinds": kinds, "choices": choices}
    data |= {"size": len(frame), "first": FIRST_ROWS}
    if not is_long:
        return data | {"columns": columns}
    return data | {"columns": [_column(column[:FIRST_ROWS]) for _, column in shown], "packed": packed_json(columns)}


def _kind(name: str, column: list[Any] | str) -> str:
    """A ``number``, a ``name`` that tells rows apart, or a ``label`` that many rows share, such as a call."""
    if name in _NAMES or name in _LABELS:
        return "name" if name in _NAMES else "label"
    if isinstance(column, str) or any(type(cell) in (int, float) for cell in column):
        return "number"
    return "label" if len({*column}) <= max(2, min(_MOST_CHOICES, len(column) // 2)) else "name"


def _is_float(column: pd.Series) -> bool:
    return isinstance(column.dtype, np.dtype) and column.dtype.kind == "f"


def _rounded(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """m and e of m / 10^e, with four significant digits or the whole part, up to nine digits. m is NaN if undefined."""
    values = column.to_numpy(float)
    with np.errstate(divide="ignore", invalid="ignore"):
        size = np.nan_to_num(np.floor(np.log10(np.abs(values))), posinf=0, neginf=0)
    exponents = np.minimum(np.clip(_DIGITS - 1 - size, 0, 300), 8 - size)
    return np.where(np.isfinite(values), np.rint(values * 10**exponents), np.nan), exponents


def _decimals(column: pd.Series) -> str:
    """Every m, as 32 bits with the least value for NaN, and then every e, as 16 bits."""
    digits, exponents = _rounded(column)
    data = np.nan_to_num(digits, nan=-(2**31)).astype("<i4").tobytes() + exponents.astype("<i2").tobytes()
    return base64.b64encode(data).decode()


def _column(column: pd.Series) -> list[Any]:
    """JSON values."""
    if _is_float(column):
        digits, exponents = _rounded(column)
        return [value if math.isfinite(value) else None for value in (digits / 10**exponents).tolist()]
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iub":
        return column.tolist()
    return [cell if isinstance(cell, str) else _scalar(plain(cell)) for cell in column.tolist()]


def _scalar(value: Any) -> Any:
    return str(value) if isinstance(value, list | dict) else value


def plain(value: Any) -> Any:
    """Strict JSON: no NumPy types, and null for a number that is not finite."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, str | int | None):
        return value
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    return None if value is pd.NA else str(value)
