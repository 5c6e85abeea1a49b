"""One look for every figure. The palette is Okabe and Ito's, which colour-blind readers can tell apart."""

import textwrap
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY, YELLOW = (
    *("#0072B2", "#E69F00", "#009E73", "#D55E00"),
    *("#CC79A7", "#56B4E9", "#F0E442"),
)
GREY, INK = "#999999", "#222222"
PALETTE = (BLUE, ORANGE, GREEN, PURPLE, SKY, VERMILION, INK, YELLOW)
VERDICT_COLOURS = {"pass": GREEN, "fail": VERMILION, "inconclusive": ORANGE}
DPI, TITLE_SIZE = 110, 11
KEY_PLACE: Final = "outside lower center"
_ENGINE_COLOURS = {"gibbs": BLUE, "nuts": GREEN, "basics": ORANGE, "basics-patched": PURPLE, "vi": VERMILION}


def engine_colour(engine: str) -> str:
    """Each engine keeps its colour in every figure."""
    return _ENGINE_COLOURS.get(engine, INK)


def literal(text: object) -> str:
    """A user's text, so that Matplotlib does not read it as mathematics."""
    return str(text).replace("$", r"\$")


def marker_size(points: int) -> float:
    """A scatter size that stays readable from a few points to many thousands."""
    return max(2.0, min(22.0, 220 / max(points, 1) ** 0.5))


def dots(points: int) -> dict[str, Any]:
    """Options of a scatter in which dense parts show as darker, however many points it has."""
    return {"s": marker_size(points), "alpha": max(0.3, min(0.85, 20 / max(points, 1) ** 0.5)), "linewidths": 0}


class Named(NamedTuple):
    """Points of a drawn figure that a reader can hover over."""

    places: NDArray[np.float64]
    """(point, 2) pixels from the top left corner."""
    names: NDArray[np.object_]
    """As ``hover_labels`` gives them."""


def hover_labels(names: Iterable[object], symbols: Iterable[object] | None = None) -> NDArray[np.object_]:
    """(2, point): each point's name, and its symbol or else empty text."""
    ids = list(map(str, names))
    shown = [""] * len(ids) if symbols is None else [each if isinstance(each, str) else "" for each in symbols]
    return np.array([ids, shown], dtype=object)


def named(points: Any, names: Iterable[object], symbols: Iterable[object] | None = None) -> None:
    """Let a report's reader hover over or click the result of ``axis.scatter``, which has one name for each point.

    A click goes to the row of that name. A gene's symbol is shown beside it.
    """
    points.names = hover_labels(names, symbols)


def crosses(points: int) -> dict[str, Any]:
    """Options of a scatter of faults, which stand out by shape as well as colour."""
    width = 0.9 if points < 1000 else 0.45
    return {"s": marker_size(points) + 10, "color": VERMILION, "marker": "x", "linewidths": width}


def cut(text: object, most: int = 28) -> str:
    """A user's name, cut in the middle to fit over one panel."""
    name = str(text)
    return name if len(name) <= most else f"{name[: most // 2]}\N{HORIZONTAL ELLIPSIS}{name[1 - most // 2 :]}"


def short(text: object, most: int = 28) -> str:
    """The same, for Matplotlib."""
    return literal(cut(text, most))


def entitle(figure: "Figure", title: str) -> None:
    """Put a title above a figure that has none, and make room for it."""
    if lines := [] if figure.get_suptitle() else textwrap.wrap(title, int(11 * figure.get_figwidth())):
        figure.set_figheight(figure.get_figheight() + 0.22 * len(lines))
        figure.suptitle(literal("\n".join(lines)), size=TITLE_SIZE)


def log_axes(axis: Any, which: str = "xy") -> None:
    """Log scales with plain numbers at round values. Matplotlib's own labels collide, and are slow to typeset."""
    from matplotlib import ticker

    from pyvalid.report.ticks import RoundTicks

    for name in which:
        getattr(axis, f"set_{name}scale")("log", nonpositive="mask")
        line = getattr(axis, f"{name}axis")
        line.set(major_locator=RoundTicks(), major_formatter="{x:,g}", minor_locator=ticker.NullLocator())


def legend(figure: "Figure", axis: Any, columns: int = 6) -> None:
    """One axis's key below the whole figure, with markers that can be seen however small the points are."""
    key = figure.legend(*axis.get_legend_handles_labels(), loc=KEY_PLACE, ncols=columns, frameon=False)
    for handle in filter(None, key.legend_handles):
        handle.set_alpha(1)
        if hasattr(handle, "set_sizes"):
            handle.set_sizes([25])


def panels(count: int, *, columns: int = 3, size: tuple[float, float] = (3.3, 2.8)) -> tuple["Figure", list[Any]]:
    """A figure with ``count`` axes of the given size in inches. It is not registered with pyplot."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    figure.get_layout_engine().set(hspace=0.06, wspace=0.04)  # type: ignore[union-attr, call-arg]
    grid = figure.add_gridspec(rows, columns)
    with rc_context({"axes.spines.top": False, "axes.spines.right": False}):
        axes = [figure.add_subplot(grid[index]) for index in range(count)]
    for axis in axes:
        axis.set_prop_cycle(color=PALETTE)
        axis.tick_params(labelsize=8.5)
        axis.locator_params(nbins=5)
    return figure, axes
