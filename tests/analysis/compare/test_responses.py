import numpy as np
import pytest

import pyvalid
from pyvalid.study.design.matrix import Design
from tests.subjects import study

DOSES = np.tile(np.arange(6.0), 3)


def calls(slopes):
    """Of the mean in three subjects at six doses, given (gene, subject) slopes for a step of twice the doses' sd."""
    changes = slopes.repeat(6, axis=1) * (DOSES - DOSES.mean())[None, :] / (2 * DOSES.std())
    counts = study(cells=40, conditions=DOSES, subjects=np.repeat([*"abc"], 6), mean_sd=0.08, mean_change=changes)
    result = pyvalid.compare(counts, condition="condition", subject="donor", relabellings=0, progress=False, jobs=1)
    return set(counts.genes.get_indexer(result.called("mean").index))


def test_slopes_that_average_zero_over_subjects_are_not_called():
    assert len(calls(np.random.default_rng(0).normal(0, 0.7, (120, 3)))) <= 1


def test_slopes_that_subjects_share_are_called():
    assert calls(np.outer(np.arange(120) < 12, np.ones(3))) == set(range(12))


@pytest.mark.parametrize(
    ("subjects", "per", "expected"),
    [("aaabbb", 1, True), ("aaabbb", None, False), ("aabbcc", 1, False), ("aaabcd", 1, False)],
)
def test_only_a_quantity_that_several_subjects_have_a_series_of_gives_them_slopes(subjects, per, expected):
    assert ("response" in Design.of([*subjects], [0, 1, 2] * 2, per=per).effects) == expected
