import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats

import pyvalid
from pyvalid.models.model import Parameter
from pyvalid.models.simulation import Simulation
from pyvalid.support.errors import InputError
from tests.conjugate import QUIET

LIKE = pyvalid.Counts.from_arrays(
    np.zeros((3, 8), int), cell_table=pd.DataFrame({"library": np.arange(1.0, 9), "kind": "a"})
)


def poisson(data):
    with numpyro.plate("gene", len(data["counts"])):
        mu = numpyro.sample("mu", dist.Gamma(4.0, 1.0))
    numpyro.sample("unused", dist.Normal())
    numpyro.sample("counts", dist.Poisson(mu[:, None] * data["library"][None]), obs=data["counts"])


def test_parameters_counts_and_likelihood_come_from_the_function():
    model = pyvalid.NumPyroModel(poisson).resolve(LIKE)
    assert model.parameters == {"mu": Parameter(("gene",), True), "unused": Parameter((), False)}
    made = Simulation.draw(model, LIKE, np.random.default_rng(0))
    counts, mean = made.counts.matrix.toarray(), np.outer(made.truth["mu"], np.arange(1, 9))
    assert stats.chi2.sf(((counts - mean) ** 2 / mean).sum(), counts.size) > 1e-3
    assert model.log_likelihood(made.truth, made.counts) == pytest.approx(stats.poisson.logpmf(counts, mean).sum())


def test_nuts_is_calibrated_on_it_and_ppc_takes_its_fit():
    model = pyvalid.NumPyroModel(poisson)
    run = {"engine": "nuts", "model": model, "warmup": 100, "chains": 1, **QUIET}
    assert pyvalid.sbc(sims=50, like=LIKE, rank_draws=20, false_alarm=1e-3, **run).verdict == "pass"
    fit = pyvalid.fit(Simulation.draw(model.resolve(LIKE), LIKE, np.random.default_rng(1)), **run)
    assert pyvalid.ppc(fit, draws=50, false_alarm=1e-3, **QUIET).verdict == "pass"


def test_closures_with_other_numbers_are_other_models():
    def with_shape(shape):
        return pyvalid.NumPyroModel(lambda data: numpyro.sample("mu", dist.Gamma(shape)))

    assert with_shape(1.0).describe() == with_shape(1.0).describe() != with_shape(2.0).describe()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda data: numpyro.sample("mu", dist.Normal()), "add a site"),
        (lambda data: (poisson(data), numpyro.sample("on", dist.Bernoulli(0.5))), "discrete"),
        (lambda data: (poisson(data), numpyro.factor("extra", 1.0)), "'extra' is observed"),
    ],
)
def test_a_model_that_cannot_be_simulated_is_refused(function, message):
    with pytest.raises(InputError, match=message):
        pyvalid.NumPyroModel(function).resolve(LIKE)
