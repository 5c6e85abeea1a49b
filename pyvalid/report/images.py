"""A figure as a report holds it: a PNG, an SVG, and the places of its named points."""

import base64
import io
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import PIL.Image

from pyvalid.report.charts import Chart
from pyvalid.report.encoding import packed_json
from pyvalid.report.painting import paint
from pyvalid.report.style import DPI, Named

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Matplotlib takes about a second to write 20,000 points as shapes, so a larger cloud goes into its SVG as a picture.
_MOST_SHAPES, _PRINT_DPI = 3000, 300


class Image(NamedTuple):
    png: bytes
    svg: str
    size: tuple[int, int]
    points: str
    """The place and name of each named point, packed for figures.js. Empty if there are none."""

    @classmethod
    def of(cls, figure: "Figure | Chart") -> Self:
        if isinstance(figure, Chart):
            canvas, named = paint(figure)
            bitmap, svg = canvas.bitmap(), canvas.svg(figure.title)
        else:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Glyph .* missing from font")  # such a name is right in the SVG
                # Drawing comes first, since it settles the layout.
                bitmap, named, svg = _bitmap(figure), _named_points(figure), _svg(figure)
        return cls(_png(bitmap), svg, bitmap.size, _packed_points(named))

    @property
    def text(self) -> str:
        return base64.b64encode(self.png).decode()


def _png(bitmap: PIL.Image.Image) -> bytes:
    """A PNG of 256 colours, which is a third of the size of a full one and quicker to compress."""
    image, buffer = bitmap.quantize(method=PIL.Image.Quantize.FASTOCTREE), io.BytesIO()
    # Each colour is an average, which leaves the background a shade off white.
    image.putpalette([255 if level >= 250 else level for level in image.getpalette() or []])
    image.save(buffer, format="png", dpi=(DPI, DPI), compress_level=3)
    return buffer.getvalue()


def _bitmap(figure: "Figure") -> PIL.Image.Image:
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    figure.set_dpi(DPI)
    (canvas := FigureCanvasAgg(figure)).draw()  # savefig would draw it twice
    return PIL.Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def _svg(figure: "Figure") -> str:
    """Its text stays text, for an editor to change, and the same figure always gives the same file."""
    from matplotlib import rc_context

    figure.set_layout_engine(None)
    for dots in (dots for axis in figure.axes for dots in axis.collections):
        dots.set_rasterized(len(np.asarray(dots.get_offsets())) > _MOST_SHAPES or dots.get_rasterized())
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}), io.StringIO() as buffer:
        figure.savefig(buffer, format="svg", dpi=_PRINT_DPI, metadata={"Date": None, "Creator": None})
        return buffer.getvalue()


def _named_points(figure: "Figure") -> list[Named]:
    """Those that ``style.named`` marked, and that are in view."""
    found = []
    for axis in figure.axes:
        for dots in axis.collections:
            if (names := getattr(dots, "names", None)) is not None:
                places = axis.transData.transform(np.ma.filled(np.ma.asarray(dots.get_offsets(), float), np.nan))
                low, high = axis.bbox.padded(1).get_points()
                seen = ((places >= low) & (places <= high)).all(axis=1)
                found.append(Named(places[seen] * [1, -1] + [0, figure.bbox.height], names[:, seen]))
    return found


def _packed_points(named: Sequence[Named]) -> str:
    if not any(len(each.places) for each in named):
        return ""
    x, y = np.rint(np.vstack([each.places for each in named])).astype(int).T.tolist()
    names, symbols = np.hstack([each.names for each in named]).tolist()
    return packed_json({"x": x, "y": y, "names": names, "symbols": symbols})
