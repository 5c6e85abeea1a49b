import numpy as np
import pytest
from scipy import stats

import pyvalid
from pyvalid.study.cells.passes import tally_counts
from pyvalid.study.design.matrix import Design
from pyvalid.study.inference.learning import learn
from tests.subjects import study

DESIGN, SAMPLE = Design.of(range(6), [*"AAABBB"]), np.repeat(np.arange(6), 100)


def learned(**settings):
    counts = study(genes=300, **settings)
    return learn(
        tally_counts(counts.matrix, SAMPLE, size_factors=counts.cell_table["size"], most_strays=0).tally, DESIGN
    )


def test_it_finds_the_trend_the_shifts_and_the_scales():
    shifts = np.array([-0.4, 0.1, 0.0, 0.3, -0.2, 0.2])
    priors, level = learned(dispersion_change=shifts, mean_sd=0.3, dispersion_sd=0.25), np.array([0.0, 1, 2])
    assert priors.trend_at(level) == pytest.approx(-0.7 - 0.25 * level, abs=0.15)
    assert priors.shifts[0] == pytest.approx(shifts, abs=0.08)
    assert priors.residual_sd == pytest.approx(0.5, abs=0.1)
    # Here every gene has the same scales, which the prior cannot say. Its mean over a gene's score should be near them.
    layers = (
        priors.of_mean(DESIGN, level),
        priors.of_dispersion(DESIGN, level, np.zeros((3, 6)), 0, np.exp(priors.trend_at(level))),
    )
    scores = stats.norm.ppf(np.arange(0.005, 1, 0.01))[:, None, None]
    assert [layer.scales(scores).mean() for layer in layers] == pytest.approx([0.3, 0.25], rel=0.25)


@pytest.mark.parametrize("share", [0, 1])
def test_it_finds_how_much_of_the_trend_holds_within_a_gene(share):
    moved = np.random.default_rng(1).normal(0, 0.7, (300, 6))
    assert learned(mean_change=moved, dispersion_change=-0.25 * share * moved).trend_share == pytest.approx(
        share, abs=0.25
    )


def test_genes_that_change_do_not_move_the_shifts():
    changed = (np.arange(300) < 60)[:, None] * np.array([0, 0, 0, 1.5, 1.5, 1.5])
    assert abs(learned(dispersion_change=changed).shifts[0] @ DESIGN.matrix[:, 1]) / 1.5 < 0.1


def test_two_subjects_do_not_explain_away_a_gene_that_is_variable_in_both():
    raised = np.zeros((600, 1))
    raised[:30] = 3
    counts = study(genes=600, cells=40, conditions="AA", dispersion_change=raised - 1.5)
    group = pyvalid.fit_study(counts, subject="donor", progress=False).group()
    epsilon = group.estimates.epsilon.centre
    # The planted excess is 3. The prior shrinks it, most of all in the genes with few counts.
    assert np.median(epsilon[:30]) - np.median(epsilon[30:]) > 2
