import numpy as np
import pytest
from scipy import sparse, stats

import pyvalid
from pyvalid.study.cells.covariates import Covariates
from pyvalid.study.cells.passes import tally_groups
from pyvalid.study.model.likelihood import joint_likelihood
from tests.together import DESIGN, Cells, names


def tallied(data, cells, values, pieces=1, **options):
    chunks = [sparse.csr_array(part) for part in np.array_split(data.X, pieces)]
    given = Covariates.of(np.atleast_2d(values), cells.in_b.astype(int))
    return tally_groups(
        lambda: chunks, data.n_vars, [cells.sample], covariates=[given], subset_entries=10**6, **options
    )[0].tally


def test_the_tally_gives_the_likelihood_with_a_size_factor_for_each_gene_and_cell():
    cells = Cells(genes=20)
    values = cells.add_program(range(8), 0.8)
    data = cells.draw()
    tally = tallied(data, cells, values, pieces=3, most_strays=0)
    sizes = tally.size_factors[None, :] * np.exp(tally.covariates.log_factors())

    def plain(log_mu, delta):
        mean = np.exp(log_mu)[:, cells.sample] * sizes
        return stats.nbinom.logpmf(data.X.T, 1 / delta, 1 / (1 + delta * mean)) @ np.eye(8)[cells.sample]

    fast, near = joint_likelihood(tally, tally.log_mu), tally.log_mu
    found = fast(near + 0.1, np.full_like(near, -1.0)) - fast(near, np.full_like(near, -2.0))
    np.testing.assert_allclose(found, plain(near + 0.1, np.exp(-1.0)) - plain(near, np.exp(-2.0)), atol=0.01)


def test_the_tally_holds_every_one_of_very_many_counts():
    """The likelihood of delta turns on their sum to within a count, however large it is."""
    cells = Cells(genes=20)
    values = cells.add_program(range(8), 0.8)
    cells.log_rate += 12
    tally = tallied(cells.draw(), cells, values)
    np.testing.assert_allclose(tally.node_counts.sum(axis=0), tally.totals, rtol=0, atol=0.01)


def test_slopes_are_found_in_each_level_and_one_stray_count_does_not_make_one():
    cells = Cells(genes=60)
    values = cells.rng.normal(size=cells.size)
    cells.log_rate[:, 0] += 0.6 * values
    cells.log_rate[:, 1] += 0.6 * values * cells.in_b
    data = cells.draw()
    data.X[values.argmax(), 2] = 5000
    slopes = tallied(data, cells, values).covariates.slopes[..., 0]
    np.testing.assert_allclose(slopes[:, :3], [[0.6, 0, 0], [0.6, 0.6, 0]], atol=0.12)  # about 4 standard errors


@pytest.fixture(scope="module")
def stressed():
    """In B, stress varies more and more cells are dividing. Some genes follow each, and 5 more are noisier."""
    cells = Cells()
    stress, dividing = cells.add_program(range(20), 0.2, 0.8), cells.rng.random(cells.size) < 0.2 + 0.6 * cells.in_b
    cells.log_rate[np.ix_(dividing, range(30, 40))] += 1.5
    cells.delta[np.ix_(cells.in_b, range(20, 25))] *= 5
    return cells.draw(stress=stress, phase=np.where(dividing, "S", "G1"))


def test_covariates_of_cells_take_away_the_calls_that_they_made_and_no_others(stressed):
    plain, adjusted = (
        pyvalid.compare(stressed, adjust=each, relabellings=0, **DESIGN) for each in (None, "stress + phase")
    )
    for test, genes in {"mean": names(range(30, 40)), "residual": names(range(20))}.items():
        assert plain.called(test).index.isin(genes).sum() >= len(genes) / 2
        assert not adjusted.called(test).index.isin(genes).any()
    assert set(names(range(20, 25))) <= set(adjusted.called("residual").index)


def test_variable_gives_what_a_covariate_leaves(stressed):
    options = {"subject": "donor", "where": {"condition": "B"}, "progress": False}
    plain, adjusted = (pyvalid.variable(stressed, adjust=adjust, **options).genes for adjust in (None, "stress"))
    assert plain.loc[names(range(20)), "delta"].median() > 0.6
    assert adjusted.loc[names(range(20)), "delta"].median() == pytest.approx(np.exp(-1.6), rel=0.3)


def test_adjusting_for_total_counts_does_not_turn_unequal_depth_into_changes():
    cells = Cells()
    size = cells.rng.normal(0, 0.4, (cells.size, 1))
    cells.log_rate += size * np.where(np.arange(120) < 20, 2, 1) - np.log(3) * cells.in_b[:, None]
    data = cells.draw()
    data.obs["total"] = data.X.sum(axis=1)
    table = pyvalid.compare(data, adjust="log(total)", relabellings=0, **DESIGN)["mean"]
    assert (table["call"] == "no call").all()
    assert abs(table.loc[names(range(20)), "log2_fold_change"].mean()) < 0.15


def test_a_change_that_only_the_adjustment_makes_is_withheld():
    cells = Cells()
    within = cells.add_program(range(10), 0.4)
    cells.log_rate[np.ix_(cells.in_b, range(20, 25))] += np.log(3)
    calls = pyvalid.compare(cells.draw(score=within + cells.in_b), adjust="score", relabellings=0, **DESIGN)["mean"]
    assert (calls.loc[names(range(10)), "call"] == "withheld").sum() >= 8
    assert set(calls.index[calls["call"].str.startswith("higher")]) == set(names(range(20, 25)))
