"""Tables, figures and summaries in the forms that a report's files hold them."""

import base64
import gzip
import io
import json
import math
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIRST_ROWS = 15
# A longer table is compressed, and the browser unpacks it only when a reader sorts, searches or asks for more.
_MOST_PLAIN_ROWS = 200
_MOST_CHOICES = 40
_NAMES, _LABELS = {"gene", "symbol", "cell", "name"}, {"call", "reason", "verdict"}
_DIGITS = 4
_DPI = 110


class Image(NamedTuple):
    """A figure as the page holds it."""

    png: bytes
    points: str
    """The place and name of each point that ``style.named`` marked, packed for figures.js. Empty if there are none."""

    @classmethod
    def of(cls, figure: "Figure") -> Self:
        return cls(_png(figure), _points(figure))  # drawing comes first, since it settles the layout

    @property
    def text(self) -> str:
        return base64.b64encode(self.png).decode()


def _png(figure: "Figure") -> bytes:
    """A PNG of 256 colours, which is a third of the size of a full one and quicker to compress."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from PIL.Image import Quantize, fromarray

    figure.set_dpi(_DPI)
    canvas, buffer = FigureCanvasAgg(figure), io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # such a name is still right in the tables
        canvas.draw()  # savefig would draw it twice
    image = fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB").quantize(method=Quantize.FASTOCTREE)
    # Each colour is an average, which leaves the background a shade off white.
    image.putpalette([255 if level >= 250 else level for level in image.getpalette() or []])
    image.save(buffer, format="png", dpi=(_DPI, _DPI))
    return buffer.getvalue()


def _points(figure: "Figure") -> str:
    """Pixels from the top left corner, for the named points that are in view."""
    points: dict[str, list[Any]] = {"x": [], "y": [], "names": [], "labels": []}
    for axis in figure.axes:
        for dots in axis.collections:
            if (names := getattr(dots, "names", None)) is not None:
                places = axis.transData.transform(np.ma.filled(np.ma.asarray(dots.get_offsets(), float), np.nan))
                low, high = axis.bbox.padded(1).get_points()
                seen = ((places >= low) & (places <= high)).all(axis=1)
                x, y = np.rint([places[seen, 0], figure.bbox.height - places[seen, 1]]).astype(int)
                for column, values in zip(points.values(), [x, y, *names[:, seen]], strict=True):
                    column.extend(values.tolist())
    return _packed(points) if points["x"] else ""


def _packed(value: Any) -> str:
    text = json.dumps(value, separators=(",", ":"))
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=4, mtime=0)).decode()


def table_data(frame: pd.DataFrame) -> dict[str, Any]:
    """What tables.js shows: ``columns``, or for a long table their first rows and the whole as ``packed``."""
    shown = frame.reset_index(drop=all(name is None for name in frame.index.names))
    columns = [_column(column) for _, column in shown.items()]
    header = list(map(str, shown.columns))
    kinds = [_kind(name, column) for name, column in zip(header, columns, strict=True)]
    labels = {at: sorted({*columns[at]} - {None, ""}, key=str) for at, kind in enumerate(kinds) if kind == "label"}
    choices = [
        (at, values) for at, values in labels.items() if len(values) <= _MOST_CHOICES and len({*columns[at]}) > 1
    ]
    data = {"header": header, "kinds": kinds, "choices": choices, "size": len(frame), "first": FIRST_ROWS}
    if len(frame) <= _MOST_PLAIN_ROWS:
        return data | {"columns": columns}
    return data | {"columns": [column[:FIRST_ROWS] for column in columns], "packed": _packed(columns)}


def _kind(name: str, column: list[Any]) -> str:
    """A ``number``, a ``name`` that tells rows apart, or a ``label`` that many rows share, such as a call."""
    if any(type(cell) in (int, float) for cell in column):
        return "number"
    if name in _NAMES:
        return "name"
    return "label" if name in _LABELS or len({*column}) <= max(2, min(_MOST_CHOICES, len(column) // 2)) else "name"


def _column(column: pd.Series) -> list[Any]:
    """JSON values. Floats keep four significant digits, or their whole part if that is longer."""
    if not (isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub"):
        return [cell if isinstance(cell, str) else _scalar(plain(cell)) for cell in column.tolist()]
    if column.dtype.kind != "f":
        return column.tolist()
    values = column.to_numpy(float)
    with np.errstate(divide="ignore", invalid="ignore"):
        scale = 10 ** np.clip(_DIGITS - 1 - np.floor(np.log10(np.abs(values))), 0, 300)
        rounded = np.rint(values * scale) / scale
    return [value if math.isfinite(value) else None for value in rounded.tolist()]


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
