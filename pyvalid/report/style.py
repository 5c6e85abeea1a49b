"""One look for every figure. The palette is Okabe and Ito's, which colour-blind readers can tell apart."""

from typing import TYPE_CHECKING, Any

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


def panels(count: int, *, columns: int = 3, size: tuple[float, float] = (3.3, 2.8)) -> tuple["Figure", list[Any]]:
    """A figure with ``count`` axes of the given size in inches. It is not registered with pyplot."""
    from matplotlib.figure import Figure

    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for axis in axes:
        axis.set_prop_cycle(color=PALETTE)
        axis.spines[["top", "right"]].set_visible(False)
        axis.tick_params(labelsize=8.5)
        axis.locator_params(nbins=5)
    return figure, axes
