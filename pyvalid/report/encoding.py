"""Tables, figures and summaries in the forms that a report's files hold them."""

import base64
import gzip
import io
import json
import math
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIRST_ROWS = 15
# A longer table is compressed, and the browser unpacks it only when a reader sorts, searches or asks for more.
_MOST_PLAIN_ROWS = 200
_DIGITS = 4
_DPI = 110


def png(figure: "Figure") -> bytes:
    """A PNG of 256 colours, which is a third of the size of a full one and quicker to compress."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from PIL import Image

    figure.set_dpi(_DPI)
    canvas, buffer = FigureCanvasAgg(figure), io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # such a name is still right in the tables
        canvas.draw()  # savefig would draw it twice
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB").quantize(method=Image.Quantize.FASTOCTREE)
    # Each colour is an average, which leaves the background a shade off white.
    image.putpalette([255 if level >= 250 else level for level in image.getpalette() or []])
    image.save(buffer, format="png", dpi=(_DPI, _DPI))
    return buffer.getvalue()


def table_data(frame: pd.DataFrame) -> dict[str, Any]:
    """What tables.js shows: ``columns``, or for a long table their first rows and the whole as ``packed``."""
    shown = frame.reset_index(drop=all(name is None for name in frame.index.names))
    columns = [_column(column) for _, column in shown.items()]
    numeric = [any(type(cell) in (int, float) for cell in column) for column in columns]
    data = {"header": list(map(str, shown.columns)), "numeric": numeric, "size": len(frame), "first": FIRST_ROWS}
    if len(frame) <= _MOST_PLAIN_ROWS:
        return data | {"columns": columns}
    packed = gzip.compress(json.dumps(columns, separators=(",", ":")).encode(), compresslevel=4, mtime=0)
    return data | {"columns": [column[:FIRST_ROWS] for column in columns], "packed": base64.b64encode(packed).decode()}


def _column(column: pd.Series) -> list[Any]:
    """JSON values. Floats keep four significant digits, or their whole part if that is longer."""
    if not (isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub"):
        return [cell if isinstance(cell, str) else plain(cell) for cell in column.tolist()]
    if column.dtype.kind != "f":
        return column.tolist()
    values = column.to_numpy(float)
    with np.errstate(divide="ignore", invalid="ignore"):
        scale = 10 ** np.clip(_DIGITS - 1 - np.floor(np.log10(np.abs(values))), 0, 300)
        rounded = np.rint(values * scale) / scale
    return [value if math.isfinite(value) else None for value in rounded.tolist()]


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
