"""A surface that takes shapes and text, in pixels from its top left corner, and gives them as both SVG and PNG."""

import re
from functools import cache, lru_cache
from html import escape
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageColor, ImageDraw, ImageFont

from pyvalid.report.style import DPI, INK

PIXELS_IN_A_POINT = DPI / 72
# Pillow does not smooth the edges of shapes, so they are drawn this many times too large and then averaged.
_FINE = 2
_NOT_IN_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
_ANCHORS = {0.0: "start", 0.5: "middle", 1.0: "end"}


@cache
def _font(size: float) -> ImageFont.FreeTypeFont:
    """Matplotlib's own font, found without importing Matplotlib. Some Linux distributions keep it with the system's."""
    spec, pixels = find_spec("matplotlib"), size * PIXELS_IN_A_POINT
    bundled = Path(spec.origin if spec and spec.origin else "").parent / "mpl-data/fonts/ttf/DejaVuSans.ttf"
    try:
        return ImageFont.truetype(bundled, pixels, layout_engine=ImageFont.Layout.BASIC)
    except OSError:
        return ImageFont.load_default(pixels)  # type: ignore[return-value]


@lru_cache(maxsize=2048)
def _letter(letter: str, size: float) -> tuple[Image.Image, float]:
    """A letter as a mask with a pixel to spare on its left, and how far it moves the pen."""
    advance = _font(size).getlength(letter)
    mask = Image.new("L", (int(advance) + 4, round(1.5 * size * PIXELS_IN_A_POINT)))
    ImageDraw.Draw(mask).text((1, mask.height // 2), letter, 255, _font(size), anchor="lm")
    return mask, advance


def text_width(text: str, size: float) -> float:
    return sum(_letter(letter, size)[1] for letter in _NOT_IN_XML.sub(" ", text))


@lru_cache(maxsize=512)
def _words(text: str, size: float) -> Image.Image:
    """A mask of some text, from its letters. Pillow would render each letter again, at ten times the cost."""
    mask, pen = Image.new("L", (int(text_width(text, size)) + 4, _letter(" ", size)[0].height)), 0.0
    for shape, advance in (_letter(letter, size) for letter in text):
        mask.paste(255, (round(pen), 0), shape)
        pen += advance
    return mask


@lru_cache
def _ink(colour: str, opacity: float) -> tuple[int, ...]:
    return *ImageColor.getrgb(colour)[:3], round(255 * opacity)


def _each(template: str, values: NDArray) -> str:
    """The template once for each row, in one call."""
    return template * len(values) % tuple(values.ravel().tolist())


class Canvas:
    """Widths of lines and sizes of text are in points."""

    def __init__(self, width: int, height: int) -> None:
        self.size = width, height
        self._image = Image.new("RGB", (_FINE * width, _FINE * height), "white")
        self._pen = ImageDraw.Draw(self._image, "RGBA")
        self._elements: list[str] = []
        self._texts: list[tuple[Image.Image, int, int]] = []

    def dots(self, places: NDArray, radius: float, colour: str, opacity: float = 1.0) -> None:
        circles = _each(f'<circle cx="%.1f" cy="%.1f" r="{radius:.2f}"/>', places)
        self._elements.append(f'<g fill="{colour}" fill-opacity="{opacity:.2f}">{circles}</g>')
        ink, ellipse, reach = _ink(colour, opacity), self._pen.ellipse, _FINE * radius - 0.5
        for box in np.hstack([_FINE * places - reach, _FINE * places + reach]).round().tolist():
            ellipse(box, ink)

    def ring(self, x: float, y: float, radius: float) -> None:
        self._elements.append(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{radius}" fill="none" stroke="{INK}"/>')
        self._pen.circle((_FINE * x, _FINE * y), _FINE * radius, outline=INK, width=_FINE)

    def segments(self, ends: ArrayLike, colour: str = INK, width: float = 0.7, opacity: float = 1.0) -> None:
        """Straight lines, from rows of (x, y, x, y). A row with a NaN is left out."""
        rows, pixels = np.reshape(ends, (-1, 4)).astype(float), width * PIXELS_IN_A_POINT
        rows = rows[np.isfinite(rows).all(axis=1)]
        look = f'stroke="{colour}" stroke-width="{pixels:.2f}" stroke-opacity="{opacity:.2f}"'
        self._elements.append(f'<path d="{_each("M%.1f %.1fL%.1f %.1f", rows)}" {look}/>')
        ink = _ink(colour, opacity)
        for row in (_FINE * rows).round().tolist():
            self._pen.line(row, ink, round(_FINE * pixels))

    def polygon(self, corners: ArrayLike, colour: str, opacity: float) -> None:
        if len(rows := np.asarray(corners, float)) > 2:
            points = _each("%.1f,%.1f ", rows)
            self._elements.append(f'<polygon points="{points}" fill="{colour}" fill-opacity="{opacity:.2f}"/>')
            self._pen.polygon((_FINE * rows).ravel().tolist(), _ink(colour, opacity))

    def text(self, x: float, y: float, text: str, size: float = 9, align: float = 0.5, upright: bool = False) -> None:
        """One line, centred across its direction. ``align`` is the share of it that comes before the place given."""
        if not (text := _NOT_IN_XML.sub(" ", text)):
            return
        turn, pixels = f' transform="rotate(-90 {x:.1f} {y:.1f})"' * upright, size * PIXELS_IN_A_POINT
        look = f'font-size="{pixels:.1f}" text-anchor="{_ANCHORS[align]}"{turn}'
        self._elements.append(f'<text x="{x:.1f}" y="{y + 0.35 * pixels:.1f}" {look}>{escape(text)}</text>')
        mask = _words(text, size)
        if upright:
            left, top = x - mask.height / 2, y - (1 - align) * mask.width
            self._texts.append((mask.transpose(Image.Transpose.ROTATE_90), round(left), round(top)))
        else:
            self._texts.append((mask, round(x - 1 - align * (mask.width - 4)), round(y - mask.height / 2)))

    def bitmap(self) -> Image.Image:
        image = self._image.reduce(_FINE)
        for mask, left, top in self._texts:
            image.paste(INK, (left, top), mask)
        return image

    def svg(self, title: str) -> str:
        width, height = self.size
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width / DPI:.2f}in" height="{height / DPI:.2f}in" '
            f'viewBox="0 0 {width} {height}" font-family="DejaVu Sans, Verdana, Arial, sans-serif" fill="{INK}">\n'
            f'<title>{escape(_NOT_IN_XML.sub(" ", title))}</title>\n<rect width="100%" height="100%" fill="white"/>\n'
            + "\n".join(self._elements)
            + "\n</svg>\n"
        )
