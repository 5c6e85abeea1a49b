"""One look for every figure. The palette is Okabe and Ito's, which colour-blind readers can tell apart."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY, YELLOW = (
    *("#0072B2", "#E69F00", "#009E73", "#D55E00"),
    *("#CC79A7", "#56B4E9", "#F0E442"),
)
GREY, INK = "#999999", "#222222"
PALETTE = (BLUE, ORANGE, GREEN, PURPLE, SKY, VERMILION, INK, YELLOW)
VERDICT_COLOURS = {"pass": GREEN, "fail": VERMILION, "inconclusive": ORANGE}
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


def named(points: Any, names: Iterable[object], symbols: Iterable[object] | None = None) -> None:
    """Let a report's reader hover over or click the result of ``axis.scatter``, which has one name for each point.

    A click searches the tables of the figure's section for the name. A gene's symbol is shown beside it.
    """
    ids = list(map(str, names))
    pairs = zip(ids, ids if symbols is None else symbols, strict=True)
    labels = [
        f"{symbol} ({name})" if isinstance(symbol, str) and symbol not in ("", name) else "" for name, symbol in pairs
    ]
    points.names = np.array([ids, labels], dtype=object)


def crosses(points: int) -> dict[str, Any]:
    """Options of a scatter of faults, which stand out by shape as well as colour."""
    width = 0.9 if points < 1000 else 0.45
    return {"s": marker_size(points) + 10, "color": VERMILION, "marker": "x", "linewidths": width}


def short(text: object, most: int = 28) -> str:
    """A user's name, cut in the middle to fit over one panel."""
    name = str(text)
    return literal(name if len(name) <= most else f"{name[: most // 2]}\N{HORIZONTAL ELLIPSIS}{name[1 - most // 2 :]}")


def log_axes(axis: Any, which: str = "xy") -> None:
    """Log scales with plain numbers at round values. Matplotlib's own labels collide, and are slow to typeset."""
    from matplotlib import ticker

    from pyvalid.report.ticks import RoundTicks

    for name in which:
        getattr(axis, f"set_{name}scale")("log", nonpositive="mask")
        line = getattr(axis, f"{name}axis")
        line.set(major_locator=RoundTicks(), major_formatter="{x:,g}", minor_locator=ticker.NullLocator())


def legend(figure: "Figure", axis: Any, columns: int = 6) -> None:
    """One axis's key above the whole figure, with markers that can be seen however small the points are."""
    key = figure.legend(*axis.get_legend_handles_labels(), loc="outside upper center", ncols=columns, frameon=False)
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
