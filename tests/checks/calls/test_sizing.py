from itertools import product

import anndata
import numpy as np
import pytest
from scipy import special

import pyvalid
from pyvalid.checks.calls.planning import further_sizes
from pyvalid.checks.calls.sizing import Anchor, PowerCurve

OWN, GRID = (4, 1000), np.array([*product([4, 8, 16], [500, 1000, 2000])])


def found(sizes, share, rng, level=-1.0, genes=200):
    """Genes differ in how easily they are found, and are the same in each study. A probit, which the fit is not."""
    information = 1 / (share * OWN[0] / sizes[:, :1] + (1 - share) * OWN[1] / sizes[:, 1:])
    noise = 0.8 * rng.normal(size=(1, genes)) + 0.6 * rng.normal(size=(len(sizes), genes))
    return 0.6 * (level + 1.2 * np.log(information)) > noise


def test_the_interval_of_the_size_covers_the_size_that_reaches_the_power():
    rng, true = np.random.default_rng(0), 4 * np.exp((special.ndtri(0.8) / 0.6 + 1) / 1.2)
    sizes, covered = np.vstack([GRID, [[16, 4000], [32, 8000]]]), 0
    for _ in range(20):
        row = PowerCurve.of(OWN, sizes, found(sizes, 0.3, rng)).row(0.8)
        covered += row["subjects_low"] <= np.ceil(true) <= np.nan_to_num(row["subjects_high"], nan=np.inf)
        assert row["cells"] == 250 * row["subjects"]
    assert covered >= 16  # at 95% each, false alarms: 0.3%


@pytest.mark.parametrize(("share", "more"), [(0.05, "cells"), (0.95, "subjects")])
def test_it_tells_whether_cells_or_subjects_matter_more(share, more):
    assert PowerCurve.of(OWN, GRID, found(GRID, share, np.random.default_rng(1))).row(0.8)["matters_more"] == more


def test_the_curve_goes_through_the_power_on_real_counts():
    simulated = found(GRID, 0.3, np.random.default_rng(4), level=1)
    real = Anchor(2, 500, (np.arange(1000) < 300).astype(int), np.ones(1000, int))
    alone, anchored = PowerCurve.of(OWN, GRID, simulated), PowerCurve.of(OWN, GRID, simulated, real)
    assert anchored.power(2, 500)[0] == pytest.approx(0.3, abs=1e-3)
    assert anchored.power(2, 500)[1:].std() == pytest.approx(np.sqrt(0.3 * 0.7 / 1000), rel=0.2)
    assert anchored.b[0] == alone.b[0] and anchored.factor(0.8)[0] > 2 * alone.factor(0.8)[0]


def test_a_size_far_beyond_the_simulations_is_not_stated_and_larger_ones_are_asked_for():
    curve = PowerCurve.of(OWN, GRID, found(GRID, 0.3, np.random.default_rng(2), level=-3))
    assert np.isnan(curve.row(0.8)["subjects"])
    assert further_sizes([curve], 0.8) == [(32, 8000), (64, 16000)]
    assert further_sizes([curve], 0.02) == []


def test_no_size_has_fewer_subjects_than_were_tried():
    assert PowerCurve.of(OWN, GRID, found(GRID, 0.3, np.random.default_rng(5), level=3)).row(0.6)["subjects"] == 4


def test_studies_that_find_nothing_or_differ_in_one_way_only_give_no_size():
    nothing = np.zeros((len(GRID), 50), bool)
    assert np.isnan(PowerCurve.of(OWN, GRID, nothing).row(0.8)["subjects"])
    assert PowerCurve.of(OWN, GRID[:3], nothing[:3]) is None
    alone = np.array([[1, 500], [1, 1000], [1, 2000]])
    row = PowerCurve.of((1, 1000), alone, found(alone, 0, np.random.default_rng(3), level=1)).row(0.8)
    assert row["subjects"] == 1 and row["cells_low"] < row["cells"] < row["cells_high"]


@pytest.mark.long
@pytest.mark.parametrize(("kind", "seed"), [("CD14+ Monocytes", 11), ("CD4 T cells", 12)])
def test_a_third_of_the_real_cells_predicts_the_power_in_all(shared_data, kind, seed):
    data, rng = anndata.read_h5ad(shared_data / "kang_ctrl_8donors.h5ad"), np.random.default_rng(seed)
    data = data[data.obs["cell_type"] == kind]
    seen = np.flatnonzero(np.asarray((data.X > 0).mean(axis=0)).ravel() > 0.08)
    data = data[:, np.sort(rng.choice(seen, 600, replace=False))].copy()
    options = {"subject": "donor", "changed": 0.15, "sims": 4, "splits": 0, "seed": seed, "progress": False}
    third = pyvalid.check_calls(data[rng.random(len(data)) < 1 / 3].copy(), **options)
    whole = pyvalid.check_calls(data, plan=False, **options)
    for test, curve in third.power_curves.items():
        predicted, real = curve.power(4, len(data) / 2), whole.scores[test].found
        low, high = np.quantile(predicted[1:], [0.025, 0.975])
        print(f"{kind}, {test}: {third.scores[test].found:.2f} {predicted[0]:.2f} ({low:.2f} to {high:.2f}) {real:.2f}")
        noise = np.sqrt(real * (1 - real) / (whole.scores[test].fold > 1).sum())
        assert abs(predicted[0] - real) < 3.3 * np.hypot(predicted[1:].std(), noise)  # false alarms: 0.6% in all
