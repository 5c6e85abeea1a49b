"""The built-in models are predicted a few genes at a time, which must give what whole data sets would."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

import pyvalid
from pyvalid.checks.ppc import gene_groups
from pyvalid.checks.ppc.predictive import STATISTICS
from pyvalid.engines.settings import Settings
from pyvalid.models import negative_binomial
from pyvalid.models.simulation import Simulation
from tests.fits import made_up_fit

DRAWS = 200


def basics():
    return pyvalid.simulate(genes=45, cells=12, regression=False)


def doses():
    """The paper's preset gives each gene a floor of its own."""
    counts = pyvalid.simulate_doses(genes=21, cells=30).counts
    model = pyvalid.Perturbation("linear", "dose", preset="paper").resolve(counts)
    truth = dict(model.draw_prior(counts, np.random.default_rng(0)))
    return Simulation(counts=counts, truth=truth, model=model)


@pytest.fixture(params=[basics, doses])
def fit(request, monkeypatch):
    monkeypatch.setattr(gene_groups, "_AT_ONCE", 1000)
    return made_up_fit(request.param(), 0, chains=1, draws=DRAWS)


def check(fit, **options):
    return pyvalid.ppc(fit, draws=DRAWS, progress=False, **options)


def test_the_groups_add_up_to_the_statistics_of_whole_data_sets(fit):
    pieces = gene_groups.over_groups(fit, lambda group, rng: np.vstack([*group.replicates(rng)]), DRAWS, Settings())
    sets = np.vstack([fit.counts.matrix.toarray()[None], np.concatenate(list(pieces), axis=1)])
    at = [0, 20], [3, 11]
    found = check(fit, entries=[*zip(fit.counts.genes[at[0]], fit.counts.cells[at[1]], strict=True)]).predictions
    for unit, axis in {"gene": 2, "cell": 1}.items():
        expected = np.stack([sets.mean(axis), sets.var(axis), (sets == 0).mean(axis), sets.max(axis)], axis=1)
        np.testing.assert_allclose(
            np.stack([found.statistics[unit, name] for name in STATISTICS], 1), expected, atol=1e-9
        )
    np.testing.assert_array_equal(found.entries, sets[:, *at])
    np.testing.assert_array_equal(found.frequencies, [np.histogram(each, [*range(31), np.inf])[0] for each in sets])


def test_each_count_is_drawn_about_its_own_prediction(fit):
    pieces = gene_groups.over_groups(fit, lambda group, rng: np.vstack([*group.replicates(rng)]), DRAWS, Settings())
    zeros = (np.concatenate(list(pieces), axis=1) == 0).sum(axis=0)
    chances = np.mean([np.exp(negative_binomial.log_mass(0, *each)) for each in predictions(fit)], axis=0)
    law = stats.binom(DRAWS, chances)  # unequal chances only narrow it. False alarms: 0.1%.
    assert np.minimum(law.cdf(zeros), law.sf(zeros - 1)).min() > 1e-3 / 4 / zeros.size


def predictions(fit):
    return (fit.model.predict(fit.values(0, draw), fit.counts) for draw in range(DRAWS))


def test_waic_is_that_of_the_whole_matrix(fit):
    counts = fit.counts.matrix.toarray()
    mass = np.array(
        [stats.nbinom.logpmf(counts, 1 / delta, 1 / (1 + mean * delta)) for mean, delta in predictions(fit)]
    )
    waic = (special.logsumexp(mass, axis=0) - np.log(DRAWS) - mass.var(axis=0, ddof=1)).sum(axis=1)
    np.testing.assert_allclose(check(fit, compare=fit).comparison.genes["first"], waic, rtol=1e-6)


def test_threads_do_not_change_the_result(fit):
    assert check(fit, jobs=1).table("cell").equals(check(fit, jobs=3).table("cell"))


def test_a_subclass_is_simulated_by_its_own_method():
    class Silent(pyvalid.Basics):
        def draw_counts(self, values, like, rng):
            return replace(like, matrix=like.matrix * 0)

    fit = made_up_fit(basics(), 0, chains=1, draws=DRAWS)
    assert not check(replace(fit, model=Silent(**vars(fit.model)))).table("gene")["mean_predicted"].any()
