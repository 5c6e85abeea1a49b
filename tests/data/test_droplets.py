import re

import numpy as np
import pytest

from pyvalid import Counts, InputError
from pyvalid.data.droplets import empty_droplets
from pyvalid.data.prepare import prepare_counts

rng = np.random.default_rng(0)


def depths(median, spread, size):
    return rng.poisson(median * rng.lognormal(0, spread, size))


@pytest.mark.parametrize(
    ("cells", "empty"),
    [
        (depths(3000, 0.4, 300), depths(1, 1, 300_000)),
        (depths(5000, 0.4, 2000), np.r_[depths(1, 0.5, 200_000), depths(80, 0.4, 50_000)]),
        (depths(500, 0.2, 40), depths(15, 0.3, 400)),
    ],
)
def test_the_advised_threshold_keeps_the_cells(cells, empty):
    threshold = int(re.search(r"`min_cell_counts=(\d+)`", empty_droplets(np.r_[cells, empty]))[1])
    assert (empty >= threshold).sum() == 0
    assert (cells >= threshold).mean() > 0.99


@pytest.mark.parametrize(
    "totals",
    [
        np.geomspace(5, 5000, 500).round(),
        depths(60, 1.5, 2000),
        np.r_[depths(30, 0.3, 500), 30_000],
        np.r_[depths(30, 0.3, 200), depths(30_000, 0.3, 200)],
        np.r_[depths(500, 0.3, 900), depths(500_000, 0.3, 50)],
        np.r_[np.zeros(5000), depths(900, 0.3, 100)],
    ],
)
def test_cells_whose_depths_differ_a_thousand_fold_are_not_droplets(totals):
    assert empty_droplets(totals) is None


def test_a_fit_is_refused_until_the_user_decides():
    counts = Counts.from_arrays(np.random.default_rng(1).poisson(np.r_[[20] * 10, [0.1] * 200], (20, 210)))
    with pytest.raises(InputError, match="raw droplet matrix") as refusal:
        prepare_counts(counts, tell=len)
    threshold = int(re.search(r"=(\d+)`", str(refusal.value))[1])
    assert len(prepare_counts(counts, tell=len, min_cell_counts=threshold).cells) == 10
    said = []
    assert prepare_counts(counts, tell=said.append, no_filter=True) is counts
    assert "raw droplet matrix" in said[-1]
