"""Stray counts, rare responders, samples with no counts, and posteriors that do not settle."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import pyvalid
from tests.subjects import study

DESIGN = {"condition": "condition", "subject": "donor", "relabellings": 0, "progress": False, "jobs": 1}


def with_matrix(counts, dense):
    return replace(counts, matrix=sparse.csr_array(dense))


@pytest.fixture(scope="module")
def responding():
    """In each subject of B, two cells of 300 make the means of the first ten genes four times as high."""
    counts = study(cells=300)
    dense = counts.matrix.toarray()
    for start in (900, 1200, 1500):
        dense[:10, start : start + 2] += 3 * dense[:10, start : start + 300].sum(axis=1, keepdims=True) // 2
    return with_matrix(counts, dense)


def test_rare_responders_raise_the_mean_and_not_the_variability(responding):
    result = pyvalid.compare(responding, **DESIGN)
    mean, residual = result["mean"].iloc[:10], result["residual"].iloc[:10]
    assert (mean["call"] == "higher in B").all() and ((mean["low"] < 2) & (mean["high"] > 2)).sum() >= 9
    assert (residual["call"] == "no call").all() and (residual["strays"] >= 6).all()


def test_the_strays_of_a_small_variable_arm_count_once_in_its_mean():
    """B has a fiftieth of the cells, so its highest counts are stray by the standard of the rest."""
    rng, donor = np.random.default_rng(0), np.repeat(np.arange(8), [2500] * 4 + [50] * 4)
    delta = np.where((donor > 3) & (np.arange(200)[:, None] < 40), 1.5, 0.1)
    dense = rng.poisson(rng.uniform(3, 20, (200, 1)) * rng.gamma(1 / delta, delta))
    cells = pd.DataFrame({"donor": donor.astype(str), "condition": np.where(donor > 3, "B", "A"), "size": 1.0})
    result = pyvalid.compare(pyvalid.Counts.from_arrays(dense, cell_table=cells), size_factors="size", **DESIGN)
    assert result["residual"]["strays"].iloc[:40].median() > 10
    raw = np.log2(dense[:40, donor > 3].mean(axis=1) / dense[:40, donor <= 3].mean(axis=1))
    assert abs((result["mean"]["log2_fold_change"].iloc[:40] - raw).mean()) < 0.05
    own = result.by_sample("gene_1")["mu"].iloc[4:]
    assert own.tolist() == pytest.approx(dense[0, donor > 3].reshape(4, 50).mean(axis=1), rel=0.01)


def test_the_guard_can_be_turned_off(responding):
    residual = pyvalid.compare(responding, keep_strays=True, **DESIGN)["residual"]
    assert (residual["call"].iloc[:10] == "higher in B").all() and not residual["strays"].any()


def test_samples_with_no_counts_say_nothing_about_variability():
    counts = study(conditions=[*"AAAABBBB"])
    dense = counts.matrix.toarray()
    dense[0, 500:] = 0
    result = pyvalid.compare(with_matrix(counts, dense), **DESIGN)
    assert result.by_sample("gene_1")["delta"].isna().tolist() == [False] * 5 + [True] * 3
    assert result["residual"].loc["gene_1", "call"] == "no call"
    assert result.plot_gene("gene_1").axes


def test_a_gene_whose_posterior_did_not_settle_is_not_tested():
    fit = pyvalid.fit_study(study(), condition="condition", subject="donor", progress=False)
    for marginal in (fit.group().estimates.changes["B"]["residual"], fit.group().estimates.epsilon):
        marginal.log_density[0] = -50 * ((marginal.points[0] - marginal.centre[0]) / marginal.sd[0] - 4) ** 2
    for table in (pyvalid.compare(fit, progress=False)["residual"], pyvalid.variable(fit, progress=False).genes):
        assert table.index[table["reason"] == "its posterior did not settle"].tolist() == ["gene_1"]
        assert table.loc["gene_1", "call"] == "not tested"


def test_an_empty_list_says_what_it_could_have_missed():
    small, large = (pyvalid.compare(study(cells=cells), **DESIGN) for cells in (15, 400))
    assert small.tests["called"].sum() == 0 and "could have been missed" in small.page().advice
    assert small.reach.loc["residual", "missed_fold"] > 1.5 * large.reach.loc["residual", "missed_fold"]
    assert small["mean"]["prob"].idxmax() in small.reach.loc["mean", "nearest"]


def test_a_sure_but_slight_change_in_overall_noise_is_no_call():
    counts = study(genes=400, cells=400, conditions=[*"AAAABBBB"], dispersion_change=np.repeat([0, 0.08], 4))
    noise = pyvalid.compare(counts, **DESIGN).noise.loc["B"]
    assert noise["low"] > 1 and noise["call"] == "no call"
