"""Lay a chart out and paint it on a canvas."""

import math
import textwrap
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyvalid.report.canvas import PIXELS_IN_A_POINT, Canvas, text_width
from pyvalid.report.charts import Axis, Chart, Line, Panel, Points
from pyvalid.report.style import DPI, GREY, TITLE_SIZE, Named, cut, hover_labels

_TICKS, _TAGS = 8.5, 7.5  # sizes of text, in points
_ROW = 18  # the height of a line of text, in pixels


def ticks(axis: Axis, low: float, high: float) -> dict[float, str]:
    """About five round values between the scaled ends, by their scaled places. plots.js follows the same rule."""
    low, high = sorted((low, high))
    if axis.categories:
        return {at: cut(name, 18) for at, name in enumerate(axis.categories) if low <= at <= high}
    least, most = axis.unscaled([low, high]).tolist()
    if axis.log and most > 6 * least:
        steps = (1,) if most > 150 * least else (1, 3) if most > 30 * least else (1, 2, 5)
        decades = range(math.floor(math.log10(least)), math.ceil(math.log10(most)) + 1)
        values = [step * 10.0**decade for decade in decades[:: 1 + len(decades) // 8] for step in steps]
    else:
        unit = 10.0 ** math.floor(math.log10((most - least) / 6))
        step = next(each * unit for each in (1, 2, 5, 10) if (most - least) / (each * unit) <= 6)
        values = [at * step for at in range(math.ceil(least / step), math.floor(most / step) + 1)]
    return {float(axis.scaled(value)): f"{value:,g}" for value in values if least <= value <= most}


class _Scale(NamedTuple):
    """An axis, its scaled ends, and the pixels that they fall on."""

    axis: Axis
    span: tuple[float, float]
    pixels: tuple[float, float]

    def at(self, places: ArrayLike) -> NDArray[np.float64]:
        (low, high), (start, end) = self.span, self.pixels
        return start + (np.asarray(places) - low) * (end - start) / (high - low)

    def inside(self, values: ArrayLike) -> NDArray[np.float64]:
        """The pixels of values, or NaN for those that are off the scale."""
        pixels = self.at(self.axis.scaled(values))
        return np.where(np.abs(pixels - self.clipped(pixels)) < 0.5, pixels, np.nan)

    def clipped(self, pixels: NDArray) -> NDArray[np.float64]:
        return np.clip(pixels, min(self.pixels), max(self.pixels))


def paint(chart: Chart) -> tuple[Canvas, list[Named]]:
    """The canvas, and where its named points are."""
    columns, (wide, tall) = min(chart.columns, len(chart.panels)), (round(side * DPI) for side in chart.size)
    width, rows = columns * wide, -(-len(chart.panels) // columns)
    title, key = textwrap.wrap(chart.title, width // 10), _key_rows(chart, width)
    top = 8 + (_ROW + 2) * len(title)
    canvas, named = Canvas(width, top + rows * tall + _ROW * len(key) + 4), list[Named]()
    for at, line in enumerate(title):
        canvas.text(width / 2, 16 + (_ROW + 2) * at, line, TITLE_SIZE)
    for at, panel in enumerate(chart.panels):
        left, upper = at % columns * wide, top + at // columns * tall
        x, y = _frame(canvas, panel, left, upper, left + wide, upper + tall)
        for layer in panel.layers:
            if isinstance(layer, Line):
                _line(canvas, layer, x, y)
            else:
                named += _points(canvas, layer, x, y)
        _marks(canvas, panel, x, y, chart.size[0])
    for at, row in enumerate(key):
        across, down = (width - sum(row.values())) / 2, top + rows * tall + _ROW * (at + 0.5)
        for label, room in row.items():
            if isinstance(layer := chart.key[label], Line):
                canvas.segments([across + 4, down, across + 20, down], layer.colour, min(layer.width, 6))
            else:
                canvas.dots(np.array([[across + 14, down]]), 4, np.ravel(layer.colour)[0])
            canvas.text(across + 25, down, cut(label, 48), align=0)
            across += room
    return canvas, named


def _key_rows(chart: Chart, width: int) -> list[dict[str, float]]:
    """The labels in each row of the key, with the room that each takes."""
    rows: list[dict[str, float]] = []
    for label in chart.key:
        room = text_width(cut(label, 48), 9) + 40
        if not rows or sum(rows[-1].values()) + room > width:
            rows.append({})
        rows[-1][label] = room
    return rows


def _frame(canvas: Canvas, panel: Panel, left: float, top: float, right: float, foot: float) -> tuple[_Scale, _Scale]:
    """Paint a panel's title and axes within those edges, and give the scales of what is left."""
    spans = panel.span("x"), panel.span("y")
    across, up = ticks(panel.x, *spans[0]), ticks(panel.y, *spans[1])
    title, label = panel.title.splitlines(), textwrap.wrap(panel.y.label, int(foot - top - 50) // 7)[:2]
    start = left + 12 + _ROW * len(label) + max((text_width(name, _TICKS) for name in up.values()), default=0)
    end, longest = right - 14, max((text_width(name, _TICKS) for name in across.values()), default=0)
    upright = bool(panel.x.categories) and (longest + 4) * len(across) > end - start
    base, roof = foot - 14 - _ROW * bool(panel.x.label) - (longest if upright else 12), top + 6 + _ROW * len(title)
    x, y = _Scale(panel.x, spans[0], (start, end)), _Scale(panel.y, spans[1], (base, roof))
    for at, line in enumerate(title):
        canvas.text((start + end) / 2, top + _ROW * (at + 0.5), line)
    lines = [[start, base, end, base], [start, base, start, roof]]
    crowding = (_ROW * 0.7 if upright else longest + 4) * len(across) / (end - start)
    for place, name in [*across.items()][:: max(1, math.ceil(crowding))]:
        lines.append([pixel := float(x.at(place)), base, pixel, base + 4])
        canvas.text(pixel, base + (6 if upright else 13), name, _TICKS, 1 if upright else 0.5, upright)
    for place, name in up.items():
        lines.append([start - 4, pixel := float(y.at(place)), start, pixel])
        canvas.text(start - 7, pixel, name, _TICKS, align=1)
    canvas.segments(lines)
    canvas.text((start + end) / 2, foot - 14, cut(panel.x.label, int(right - left) // 8))
    for at, line in enumerate(label):
        canvas.text(left + 12 + _ROW * 0.9 * at, (base + roof) / 2, line, upright=True)
    return x, y


def _joins(places: NDArray) -> NDArray[np.float64]:
    """The segments from each of (point, 2) places to the next."""
    return np.hstack([places[:-1], places[1:]])


def _line(canvas: Canvas, line: Line, x: _Scale, y: _Scale) -> None:
    across = x.inside(line.x)
    if line.low is not None and line.high is not None:
        low, high = (np.column_stack([across, y.clipped(y.at(y.axis.scaled(end)))]) for end in (line.low, line.high))
        corners = np.vstack([low, high[::-1]])
        canvas.polygon(corners[np.isfinite(corners).all(axis=1)], line.colour, 0.2)
    canvas.segments(_joins(np.column_stack([across, y.inside(line.y)])), line.colour, line.width)


def _points(canvas: Canvas, points: Points, x: _Scale, y: _Scale) -> list[Named]:
    places = np.column_stack([x.inside(points.x), y.inside(points.y)])
    seen, colours = np.isfinite(places).all(axis=1), np.asarray(points.colour)
    if len(path := points.path()):
        canvas.segments(_joins(np.vstack([places, [np.nan, np.nan]])[path]), GREY, 0.6)
    for colour in np.unique(colours).tolist():
        own = seen & (colours == colour)
        if points.margin is not None:
            low, high = y.clipped(y.at(y.axis.scaled(points.y) + np.outer([-1, 1], np.asarray(points.margin))))
            canvas.segments(np.column_stack([places[:, 0], low, places[:, 0], high])[own], colour, 0.9, 0.6)
        canvas.dots(places[own], points.area**0.5 / 2 * PIXELS_IN_A_POINT, colour, points.opacity)
    return [] if points.names is None else [Named(places[seen], hover_labels(points.names, points.symbols)[:, seen])]


def _marks(canvas: Canvas, panel: Panel, x: _Scale, y: _Scale, inches: float) -> None:
    """The dashed rules, and the tags."""
    for scale, other, order in ((x, y, [0, 1, 2, 3]), (y, x, [1, 0, 3, 2])):
        starts = np.arange(min(other.pixels), max(other.pixels) - 4, 7)
        for place in scale.inside(scale.axis.rules):
            canvas.segments(np.column_stack(np.broadcast_arrays(place, starts, place, starts + 4))[:, order])
    for tag, side in panel.placed_tags(inches):
        across, down = float(x.inside(tag.x)), float(y.inside(tag.y))
        near, far = across + 6 * side, across + (8 + text_width(tag.text, _TAGS)) * side
        canvas.polygon([[near, down - 6], [far, down - 6], [far, down + 6], [near, down + 6]], "#FFFFFF", 0.7)
        canvas.ring(across, down, 4)
        canvas.text(near + side, down, tag.text, _TAGS, align=(1 - side) / 2)
