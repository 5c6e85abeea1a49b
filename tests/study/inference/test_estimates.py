from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import pyvalid
from pyvalid.study.design.matrix import Design
from pyvalid.study.inference import posterior
from pyvalid.study.inference.estimates import estimate
from pyvalid.study.inference.marginals import Contrast, marginals
from pyvalid.study.inference.posterior import approximate
from pyvalid.study.joint.exact import sample_exactly
from tests.subjects import study

CONTRASTS = {"mean": Contrast("mean", np.eye(2)[1]), "residual": Contrast("dispersion", np.eye(3)[1])}
QUANTILES = [0.05, 0.5, 0.95]


@pytest.fixture(scope="module")
def case():
    """Gene 0 is seen in a cell or two of a sample, so that its mean and over-dispersion cannot be taken in turn."""
    counts = study(genes=60, cells=40)
    dense = counts.matrix.toarray()
    dense[0] = 0
    dense[0, [3, 50, 130, 140, 170, 210]] = 9, 2, 60, 15, 30, 4
    counts = replace(counts, matrix=sparse.csr_array(dense))
    fixed = pyvalid.MultiSample(subject="donor", condition="condition").resolve(counts).fixed
    return fixed.tally(counts).select(slice(8)), fixed.design, replace(fixed.priors, residual_sd=2.0)


def test_the_approximation_agrees_with_a_long_exact_chain(case):
    found = estimate(*case, case[1].changes)
    assert (found.doubt > 1).tolist() == [True] + [False] * 7
    layers = sample_exactly(
        approximate(*case, case[0].level), np.random.default_rng(1), chains=100, warmup=30, draws=150
    )
    for name, contrast in CONTRASTS.items():
        draws = layers[contrast.layer].coefficients @ contrast.weights
        error = found.changes["B"][name].quantiles(QUANTILES).T - np.quantile(draws, QUANTILES, (0, 1))
        error /= draws.std((0, 1))
        # A 5% quantile's Monte Carlo error is about 0.06 sd here.
        assert np.abs(error[:, 1:]).max() < 0.25 and np.abs(error[:, 0]).max() < 0.6


def test_a_genes_result_does_not_depend_on_the_others(case):
    every = estimate(*case, case[1].changes).changes["B"]["residual"]
    alone = estimate(case[0].select([5]), *case[1:], case[1].changes).changes["B"]["residual"]
    assert alone.quantiles(QUANTILES)[0] == pytest.approx(every.quantiles(QUANTILES)[5], abs=1e-5)


def test_genes_whose_molecules_are_nearly_all_in_one_cell_are_given_time_to_settle():
    """So a red blood cell leaves its haemoglobin in one donor of many."""
    counts = study(genes=200, cells=20, conditions=[*"AB"] * 24, depth=0.03)
    dense = counts.matrix.toarray()
    dense[np.arange(60), 16 * np.arange(60)] = np.geomspace(1e3, 1e5, 60)
    options = {"condition": "condition", "subject": "donor", "size_factors": "size", "min_cell_counts": 0}
    clean, spoiled = (
        pyvalid.fit_study(each, **options, progress=False).group()
        for each in (counts, replace(counts, matrix=sparse.csr_array(dense)))
    )
    case = spoiled.tally.select(slice(60)), clean.design, clean.priors
    hasty, settled = (marginals(approximate(*case, case[0].level, each), CONTRASTS["mean"]) for each in (1, 8))
    found = estimate(*case, clean.design.changes).changes["B"]["mean"]
    before, after = (
        (np.abs(each.quantiles(QUANTILES) - settled.quantiles(QUANTILES)).max(axis=1) / settled.sd > 0.5).sum()
        for each in (hasty, found)
    )
    assert before >= 5 and after <= before / 3


def test_genes_with_one_sample_far_out_settle():
    rng, (mean, dispersion) = np.random.default_rng(1), np.zeros((2, 1500, 30))
    dispersion[np.arange(150), rng.integers(30, size=150)] = rng.uniform(2, 5, 150)
    mean[np.arange(100, 250), rng.integers(30, size=150)] = rng.uniform(-4, 4, 150)
    counts = study(1, genes=1500, cells=30, conditions=[*"AB"] * 15, dispersion_change=dispersion, mean_change=mean)
    fit = pyvalid.fit_study(counts, condition="condition", subject="donor", keep_artefacts=True, progress=False)
    assert max(each.discrepancy().max() for each in fit.group().estimates.changes["B"].values()) < 0.5


def test_three_nodes_serve_the_subjects_scale_where_a_paired_study_lacks_a_sample(monkeypatch):
    subjects = [*"abcdefgh", *"abcdefg"]
    counts = study(genes=40, cells=60, conditions=[*"A" * 8, *"B" * 7], subjects=subjects)
    group = pyvalid.fit_study(counts, condition="condition", subject="donor", progress=False).group()
    assert posterior._rules(group.design) == (7, 3)
    monkeypatch.setattr(posterior, "_rules", lambda design: (7, 7))
    fine = estimate(group.tally, group.design, group.priors, group.design.changes).changes["B"]
    for name, found in group.estimates.changes["B"].items():
        error = (found.quantiles(QUANTILES) - fine[name].quantiles(QUANTILES)) / found.sd[:, None]
        assert np.abs(error).max() < 0.05


def test_a_subject_does_not_nearly_cancel_against_a_reference_of_other_subjects():
    design = Design.of([*"abc", *"ddddeeeeffff"], [*"AAA", *"BCDE" * 3])
    assert min(posterior._rules(design)) >= 5
