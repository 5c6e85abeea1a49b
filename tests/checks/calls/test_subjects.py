import numpy as np
import pandas as pd
import pytest

from pyvalid.checks.calls.subjects import Subjects
from pyvalid.models.samples.study import Study
from tests.subjects import study


def divisions(conditions, subjects=None):
    counts = study(genes=2, cells=4, conditions=list(conditions), subjects=subjects and list(subjects))
    samples, counts = Subjects.of_study(counts, Study.of(counts.cell_table, subject="donor", condition="condition"), 1)
    tables = (samples.divide(counts.batch_codes, np.random.default_rng(seed)) for seed in range(20))
    return [table.set_axis(counts.cells).join(counts.cell_table) for table in tables]


@pytest.mark.parametrize("subjects", [None, "abcdabcd", "abcdabef"])
def test_whole_samples_are_relabelled_evenly_within_each_condition(subjects):
    tables = divisions("xxxxyyyy", subjects)
    for table in tables:
        assert (table.groupby(["donor", "condition"])["group"].nunique() == 1).all()
        assert (pd.crosstab(table["condition"], table["group"]) == 8).all(axis=None)
        assert table.groupby("donor")["group"].nunique().equals(table.groupby("donor")["condition"].nunique())
        assert table.groupby("condition")["covariate_0"].mean().tolist() == [-0.5, 0.5]
    assert len({tuple(table["group"]) for table in tables}) > 4


def test_too_few_samples_have_their_cells_halved():
    for table in divisions("xxy"):
        assert (pd.crosstab(table["donor"], table["group"]) == 2).all(axis=None)
