"""The plots on a report's page for each gene, packed so that the browser unpacks only the genes that are asked for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyvalid.report.charts import Line, Panel
from pyvalid.report.encoding import packed, packed_json, plain

# Beyond this the page would be slow to open, so the chunks go into files that it loads when it needs them.
_MOST_IN_THE_PAGE = 12_000_000
_BYTES_IN_A_CHUNK = 2_000_000
_LEVELS = 254


@dataclass(frozen=True, eq=False)
class GenePlots:
    """The same panels for each of many genes."""

    title: str
    caption: str
    genes: Sequence[str]
    panels: Callable[[slice], Sequence[Panel]]
    """Those of a slice of the genes. ``y``, ``margin``, ``low`` and ``high`` are (gene, point), and the rest shared."""


def pack(plots: Sequence[GenePlots]) -> tuple[dict[str, Any], dict[str, str]]:
    """What genes.js reads, and the files that go beside the page by their paths, if the data are too large for it."""
    described, chunks = [], list[str]()
    for each in (each for each in plots if len(each.genes)):
        panels = each.panels(slice(1))
        step = max(1, _BYTES_IN_A_CHUNK // _records(panels).shape[1])
        about = {"title": each.title, "caption": each.caption, "genes": [*each.genes]}
        described.append(about | {"panels": plain([*map(_layout, panels)]), "step": step, "chunk": len(chunks)})
        starts = range(0, len(each.genes), step)
        chunks += [packed(_records(each.panels(slice(start, start + step))).tobytes()) for start in starts]
    if sum(map(len, chunks)) <= _MOST_IN_THE_PAGE:
        return {"plots": packed_json(described), "chunks": chunks}, {}
    files = {f"gene-plots-{at}.js": f'receiveChunk({at}, "{chunk}");\n' for at, chunk in enumerate(chunks)}
    return {"plots": packed_json(described), "files": [*files]}, files


def _arrays(layer: Any) -> list[str]:
    return [name for name in ("y", "margin", "low", "high") if getattr(layer, name, None) is not None]


def _layout(panel: Panel) -> dict[str, Any]:
    """All that the genes share."""
    layers = []
    for layer in panel.layers:
        shared = {"x": np.round(np.asarray(layer.x, float), 4), "colour": layer.colour, "label": layer.label}
        if isinstance(layer, Line):
            own: dict[str, Any] = {"width": layer.width}
        else:
            own = {"area": layer.area, "opacity": layer.opacity, "names": layer.names, "path": layer.path()}
        layers.append(shared | own | {"arrays": _arrays(layer)})
    return {"title": panel.title, "x": panel.x._asdict(), "y": panel.y._asdict(), "layers": layers}


def _records(panels: Sequence[Panel]) -> NDArray[np.uint8]:
    """(gene, byte): each of the layers' arrays in turn, as they are spaced on the axis."""
    arrays = [
        np.asarray(getattr(layer, name), float) if name == "margin" else panel.y.scaled(getattr(layer, name))
        for panel in panels
        for layer in panel.layers
        for name in _arrays(layer)
    ]
    return np.hstack([*map(_quantised, arrays)])


def _quantised(values: NDArray) -> NDArray[np.uint8]:
    """Each row's least value and its step as 32-bit floats, and then a byte for each value: its steps, or 255 for NaN.

    A step is a 254th of the row's range, which is finer than a pixel of the plot.
    """
    values = np.where(np.isfinite(values), values, np.nan)
    low, high = np.fmin.reduce(values, axis=1, keepdims=True), np.fmax.reduce(values, axis=1, keepdims=True)
    step = np.where(high > low, (high - low) / _LEVELS, 1)
    steps = np.nan_to_num(np.rint((values - low) / step), nan=_LEVELS + 1).astype(np.uint8)
    return np.hstack([np.hstack([low, step]).astype("<f4", order="C").view(np.uint8), steps])
