import numpy as np
import pandas as pd
import pytest

from pyvalid.checks.calls.subjects import Subjects
from pyvalid.study.design.samples import Study
from tests.subjects import study


def divisions(conditions, subjects=None, **covariates):
    counts = study(genes=2, cells=4, conditions=list(conditions), subjects=subjects and list(subjects), **covariates)
    real = Study.of(counts.cell_table, subject="donor", condition="condition", adjust=" + ".join(covariates))
    samples, counts = Subjects.of_study(counts, real, 1)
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


@pytest.mark.parametrize("real", [("xyzxyzxyz", "aaabbbccc", {}), ("xxxyyy", None, {"sex": [*"fmfmfm"]})])
def test_every_relabelling_is_a_design_that_can_be_tested(real):
    for table in divisions(*real[:2], **real[2]):
        adjust = " + ".join(table.filter(like="covariate_"))
        design = Study.of(table, subject="subject", condition="group", adjust=adjust).arrange().design
        assert len(design.subjects) == len(real[0])
        assert design.freedom[0] > 0


@pytest.mark.parametrize(("conditions", "covariates"), [("xxy", {}), ("xxyy", {"sex": [*"fmfm"]})])
def test_too_few_samples_have_their_cells_halved(conditions, covariates):
    for table in divisions(conditions, **covariates):
        assert (pd.crosstab(table["donor"], table["group"]) == 2).all(axis=None)


def test_a_subjects_lanes_go_to_one_group():
    lanes = Subjects(np.repeat(range(4), 3), np.repeat([0.0, 1], 6), np.repeat([[-0.5], [0.5]], 6, axis=0), 2)
    table = lanes.divide(np.arange(12), np.random.default_rng(0))
    assert not lanes.paired and table.groupby("subject")["group"].nunique().tolist() == [1] * 4
    assert table["sample"].tolist() == [*range(12)]
