"""A figure as plain data: panels of points and lines.

Loading Matplotlib and drawing with it takes as long as fitting a small study. So a report paints a chart itself
(painting.py), its gene page draws the same panels in the browser (plots.js), and only a caller who asks for a figure
gets one from Matplotlib.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyvalid.report import style

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_TAGS = 8


class Axis(NamedTuple):
    label: str = ""
    log: bool = False
    limits: tuple[float, float] | None = None
    """By default they hold all the points and intervals."""
    categories: Sequence[str] = ()
    """The names of the places 0, 1, 2 and so on, in place of numbers."""
    rules: Sequence[float] = ()
    """Values to mark with dashed lines."""

    def scaled(self, values: ArrayLike) -> NDArray[np.float64]:
        """Values as they are spaced on the axis, with NaN for those that have no place on it."""
        with np.errstate(divide="ignore", invalid="ignore"):
            places = np.log(np.asarray(values, float)) if self.log else np.asarray(values, float)
        return np.where(np.isfinite(places), places, np.nan)

    def unscaled(self, places: ArrayLike) -> NDArray[np.float64]:
        return np.exp(np.clip(places, -700, 700)) if self.log else np.asarray(places, float)


@dataclass(frozen=True, eq=False)
class Points:
    x: ArrayLike
    y: ArrayLike
    colour: str | Sequence[str] = style.BLUE
    label: str = ""
    """Its entry in the key."""
    area: float = 22.0
    """In square points, as Matplotlib's ``s``."""
    opacity: float = 1.0
    margin: ArrayLike | None = None
    """Half the length of each point's interval in y, in natural logs on a log axis."""
    joined: ArrayLike | None = None
    """A code for each point. Those with the same code are joined from left to right."""
    names: Sequence[str] | None = None
    symbols: Sequence[str] | None = None
    """What a reader sees on hovering, as for ``style.named``."""

    def path(self) -> NDArray[np.intp]:
        """The points in the order in which they are joined, with -1 where the line breaks."""
        if self.joined is None:
            return np.zeros(0, np.intp)
        codes = np.asarray(self.joined)
        order = np.lexsort([np.asarray(self.x), codes])
        return np.insert(order, np.flatnonzero(np.diff(codes[order])) + 1, -1)


@dataclass(frozen=True, eq=False)
class Line:
    """It breaks at a NaN, and ends square, so a wide one makes bars."""

    x: ArrayLike
    y: ArrayLike
    colour: str = style.INK
    label: str = ""
    width: float = 1.2
    """In points."""
    low: ArrayLike | None = None
    high: ArrayLike | None = None
    """A band about it."""


class Tag(NamedTuple):
    """A point to ring and name."""

    x: float
    y: float
    text: str


@dataclass(frozen=True, eq=False)
class Panel:
    x: Axis
    y: Axis
    layers: Sequence[Points | Line]
    title: str = ""
    tags: Sequence[Tag] = ()
    """The most wanted first. One that would cover another is left out."""

    def span(self, which: str) -> tuple[float, float]:
        """The scaled ends of the axis "x" or "y". Lines count only where there are no points."""
        axis: Axis = getattr(self, which)
        if axis.limits is not None:
            return float(axis.scaled(axis.limits[0])), float(axis.scaled(axis.limits[1]))
        places = [axis.scaled(axis.rules)]
        for layer in [each for each in self.layers if isinstance(each, Points)] or self.layers:
            places.append(centre := axis.scaled(getattr(layer, which)))
            if which == "y" and isinstance(layer, Points) and layer.margin is not None:
                places += [centre - np.asarray(layer.margin), centre + np.asarray(layer.margin)]
        seen = (seen := np.concatenate(places))[np.isfinite(seen)]
        low, high = (float(seen.min()), float(seen.max())) if len(seen) else (0.0, 1.0)
        if axis.categories:
            return -0.5, round(high) + 0.5
        room = 0.05 * (high - low) if high - low > 1e-9 * max(1, abs(high)) else 0.5
        return low - room, high + room

    def placed_tags(self, inches: float) -> list[tuple[Tag, int]]:
        """The tags that fit in a panel so wide, each with the side (1 is right) that its text goes on."""
        letter, placed = 0.07 / (inches - 0.7), list[tuple[Tag, int]]()
        boxes: list[tuple[float, float, float]] = []
        spans = (self.span("x"), self.span("y")) if self.tags else ()
        for tag in self.tags[: 3 * _MOST_TAGS]:
            places = zip((self.x.scaled(tag.x), self.y.scaled(tag.y)), spans, strict=True)
            across, up = (float((place - low) / (high - low)) for place, (low, high) in places)
            width = letter * (len(tag.text) + 2)
            side = 1 if across + width < 1 else -1
            left, right = sorted([across - side * letter, across + side * width])
            is_free = not any(left < end and start < right and abs(up - at) < 0.06 for start, end, at in boxes)
            if is_free and len(placed) < _MOST_TAGS and 0 <= across <= 1 and 0 <= up <= 1:
                boxes.append((left, right, up))
                placed.append((tag, side))
        return placed


@dataclass(frozen=True, eq=False)
class Chart:
    title: str
    panels: Sequence[Panel]
    columns: int = 3
    size: tuple[float, float] = (3.3, 2.8)
    """Of each panel, in inches."""

    @property
    def key(self) -> dict[str, Points | Line]:
        """The first layer that has each label."""
        key: dict[str, Points | Line] = {}
        for layer in (layer for panel in self.panels for layer in panel.layers if layer.label):
            key.setdefault(layer.label, layer)
        return key

    def figure(self) -> "Figure":
        """The same chart from Matplotlib, for a caller to change or save in any format."""
        from matplotlib.lines import Line2D

        figure, axes = style.panels(len(self.panels), columns=self.columns, size=self.size)
        for axis, panel in zip(axes, self.panels, strict=True):
            _draw(axis, panel, self.size[0])
        handles = [
            Line2D([], [], color=layer.colour, linewidth=min(layer.width, 6))
            if isinstance(layer, Line)
            else Line2D([], [], color=np.ravel(layer.colour)[0], marker="o", markersize=5, linewidth=0)
            for layer in self.key.values()
        ]
        if handles:
            figure.legend(handles, [*map(style.literal, self.key)], loc=style.KEY_PLACE, ncols=4, frameon=False)
        style.entitle(figure, self.title)
        return figure


def _draw(axis: Any, panel: Panel, inches: float) -> None:
    for name, scale in {"x": panel.x, "y": panel.y}.items():
        style.log_axes(axis, name * scale.log)
        if scale.categories:
            getattr(axis, f"set_{name}ticks")(range(len(scale.categories)), map(style.short, scale.categories))
        getattr(axis, f"set_{name}lim")(*scale.unscaled(panel.span(name)))
        getattr(axis, f"set_{name}label")(style.literal(scale.label), size=9)
        for value in scale.rules:
            (axis.axvline if name == "x" else axis.axhline)(value, color=style.INK, linewidth=0.7, linestyle="--")
    if sum(map(len, panel.x.categories)) > 9 * inches:
        axis.tick_params("x", labelrotation=90)
    axis.set_title(style.literal(panel.title), size=9)
    for layer in panel.layers:
        x, y = np.asarray(layer.x, float), np.asarray(layer.y, float)
        if isinstance(layer, Line):
            if layer.low is not None:
                axis.fill_between(x, layer.low, layer.high, color=layer.colour, alpha=0.2, linewidth=0)
            axis.plot(x, y, color=layer.colour, linewidth=layer.width, solid_capstyle="butt")
            continue
        if len(path := layer.path()):
            axis.plot(np.append(x, np.nan)[path], y[path], color=style.GREY, linewidth=0.6)
        if layer.margin is not None:
            ends = panel.y.unscaled(panel.y.scaled(y) + np.outer([-1, 1], np.asarray(layer.margin)))
            axis.vlines(x, *ends, colors=layer.colour, linewidth=0.9, alpha=0.6)
        axis.scatter(x, y, c=layer.colour, s=layer.area, alpha=layer.opacity, linewidths=0, zorder=2)
    for tag, side in panel.placed_tags(inches):
        place = {"xytext": (5 * side, 0), "ha": "left" if side > 0 else "right", "va": "center"}
        text = axis.annotate(style.literal(tag.text), tag[:2], textcoords="offset points", size=7.5, **place)
        text.set(in_layout=False, bbox={"color": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5})
        axis.plot(*tag[:2], "o", markersize=5.3, markerfacecolor="none", color=style.INK, markeredgewidth=0.7)
