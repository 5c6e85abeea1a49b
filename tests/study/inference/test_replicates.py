import numpy as np
import pytest
from scipy import stats

from pyvalid.study.design.matrix import Design
from pyvalid.study.inference.replicates import across_subjects


def design_of(samples, paired):
    return Design.of(np.arange(samples) % (samples // (1 + paired)), np.repeat(["A", "B"], samples // 2))


@pytest.mark.parametrize("paired", [False, True])
def test_one_item_far_above_its_errors_gets_nearly_the_t_test(paired):
    design, rng = design_of(12, paired), np.random.default_rng(0)
    values = rng.normal(size=12) + 8 * np.tile(rng.normal(size=6), 2) * paired
    found = across_subjects(values[None], np.full(12, 0.2), design, design.changes["B"].weights[None]).row(0)
    test = (stats.ttest_rel if paired else stats.ttest_ind)(values[6:], values[:6])
    np.testing.assert_allclose(np.ravel(found.interval()), test.confidence_interval(), atol=0.15 * found.scale[0] * 2)


@pytest.mark.parametrize(("samples", "paired"), [(8, False), (8, True), (200, False)])
def test_items_that_differ_in_their_variation_between_subjects_keep_the_level(samples, paired):
    design, rng, items = design_of(samples, paired), np.random.default_rng(1), 4000
    errors = rng.uniform(0.5, 2, samples)
    values = errors * rng.normal(size=(items, samples)) + rng.lognormal(0, 1, (items, 1)) * rng.normal(
        size=(items, samples)
    )
    values += paired * 2 * np.tile(rng.normal(size=(items, samples // 2)), 2)
    p = across_subjects(values, errors, design, design.changes["B"].weights[None]).p_value()[0]
    assert 0.03 < (p < 0.05).mean() < 0.061  # the upper limit is 3.1 standard errors above 5%
    assert (p < 0.001).sum() <= stats.poisson.isf(0.001, 4)
