import base64
import gzip
import io
import json
from itertools import pairwise

import numpy as np
import pandas as pd
import PIL.Image
import pytest

from pyvalid.report.encoding import table_data
from pyvalid.report.images import Image
from pyvalid.report.style import BLUE, log_axes, panels


def test_numbers_keep_four_digits_and_what_is_not_finite_is_empty():
    values = [0.123456, -98765.4, 1.23456e-20, 0.0, np.nan, np.inf]
    frame = pd.DataFrame({"x": values, "flag": True, "n": pd.array([1, None] * 3, "Int64")})
    data = table_data(frame)
    assert data["columns"][0] == [0.1235, -98765, pytest.approx(1.235e-20, rel=1e-15, abs=0), 0, None, None]
    assert (data["kinds"], data["columns"][2][:2]) == (["number", "label", "number"], [1, None])


def test_a_long_table_loses_no_row():
    names = pd.Index([f"gene_{number}" for number in range(25_000)], name="gene")
    data = table_data(pd.DataFrame({"x": np.arange(25_000)}, index=names))
    assert json.loads(gzip.decompress(base64.b64decode(data["packed"]))) == [list(names), list(range(25_000))]


def test_a_figure_keeps_its_white_and_its_colours():
    figure, (axis,) = panels(1)
    axis.set_facecolor(BLUE)
    image = PIL.Image.open(io.BytesIO(Image.of(figure).png)).convert("RGB")
    assert image.getpixel((0, 0)) == (255, 255, 255)
    np.testing.assert_allclose(image.getpixel((image.width // 2, image.height // 2)), (0, 0x72, 0xB2), atol=2)


@pytest.mark.parametrize("ends", [(1.1, 1.3), (2.1, 14), (3e-4, 2e4), (1e-12, 1e9)])
def test_a_log_axis_has_labels_that_do_not_touch(ends):
    figure, (axis,) = panels(1, size=(2.5, 2.4))
    log_axes(axis)
    axis.set(xlim=ends, ylim=ends)
    figure.draw_without_rendering()
    labels = [label for label in axis.get_xticklabels() if ends[0] <= label.get_position()[0] <= ends[1]]
    boxes = [label.get_window_extent() for label in labels]
    assert len(boxes) >= 2
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))
