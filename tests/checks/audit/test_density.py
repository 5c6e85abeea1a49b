"""The audit of a user's NumPyro model, on independent draws from a posterior that is known exactly."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import special

import pyvalid
from pyvalid import audit
from tests.conjugate import as_fit
from tests.doses import fitted

COUNTS = pyvalid.Counts.from_arrays(np.random.default_rng(0).poisson(3, (30, 6)))
RHO, SHAPE = 0.6, (2, 500)


def every_support(data):
    """Only mu meets the counts, so the rest keep their priors."""
    with numpyro.plate("gene", 30):
        mu = numpyro.sample("mu", dist.Gamma(4.0, 1.0))
        first = numpyro.sample("first", dist.Normal())
        numpyro.sample("second", dist.Normal(RHO * first, np.sqrt(1 - RHO**2)))
    top = numpyro.sample("top", dist.Beta(3.0, 2.0))
    numpyro.sample("below", dist.Uniform(0, top))
    numpyro.sample("shares", dist.Dirichlet(jnp.array([1.0, 2.0, 5.0])))
    numpyro.sample("rows", dist.Dirichlet(jnp.full((2, 3), 2.0)).to_event(1))
    numpyro.sample("contrasts", dist.ZeroSumNormal(2.0, (4,)))
    numpyro.sample("counts", dist.Poisson(mu[:, None]), obs=data["counts"])


def exact_draws(seed):
    rng = np.random.default_rng(seed)
    first, second, top = *rng.normal(size=(2, *SHAPE, 30)), rng.beta(3, 2, SHAPE)
    contrasts = rng.normal(0, 2, (*SHAPE, 4))
    return {
        "mu": rng.gamma(4 + COUNTS.matrix.sum(axis=1), 1 / 7, (*SHAPE, 30)),
        "first": first,
        "second": RHO * first + np.sqrt(1 - RHO**2) * second,
        "top": top,
        "below": top * rng.random(SHAPE),
        "shares": rng.dirichlet([1, 2, 5], SHAPE),
        "rows": rng.dirichlet([2, 2, 2], (*SHAPE, 2)),
        "contrasts": contrasts - contrasts.mean(axis=2, keepdims=True),
    }


@pytest.fixture(scope="module")
def model():
    with jax.numpy_rank_promotion("allow"):  # NumPyro's transform for several simplexes relies on it
        return pyvalid.NumPyroModel(every_support).resolve(COUNTS)


def test_exact_draws_pass_on_every_kind_of_support(model):
    assert audit(as_fit(exact_draws(0), model, COUNTS)).verdict == "pass"


def test_monte_carlo_error_alone_keeps_the_false_alarm_rate(model):
    """With no margin and a rate of 10%, seven failures in twenty would be a false alarm of 0.2%."""
    fits = (as_fit(exact_draws(seed), model, COUNTS) for seed in range(1, 21))
    assert sum(audit(fit, margin=1e-3, false_alarm=0.1).verdict == "fail" for fit in fits) < 7


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("below", lambda draws: draws["below"] ** 2 / draws["top"]),
        ("shares", lambda draws: special.softmax(np.log(draws["shares"]) + np.array([[[1, 0, 0]]]), axis=2)),
        ("rows", lambda draws: special.softmax(2 * np.log(draws["rows"]), axis=3)),
        ("contrasts", lambda draws: 0.5 * draws["contrasts"]),
    ],
)
def test_a_fault_on_any_support_fails_its_block(model, name, change):
    draws = exact_draws(0)
    assert name in audit(as_fit(draws | {name: change(draws)}, model, COUNTS)).with_verdict("fail")


def test_a_mean_field_optimum_is_caught_by_its_dependence(model):
    """It meets the identities for location and width exactly, since those are the conditions for the optimum."""
    apart = np.random.default_rng(1).normal(0, np.sqrt(1 - RHO**2), (2, *SHAPE, 30))
    result = audit(as_fit(exact_draws(0) | {"first": apart[0], "second": apart[1]}, model, COUNTS))
    assert result.blocks.at["first", "width"] < 0.05
    assert result.blocks.at["first", "reading"] == "wrongly correlated"


def test_a_wrong_deterministic_site_fails():
    def with_total(data):
        numpyro.deterministic("total", numpyro.sample("mu", dist.Gamma(4.0, 1.0).expand([30])).sum())
        numpyro.factor("counts", jnp.zeros(()))

    model, mu = pyvalid.NumPyroModel(with_total).resolve(COUNTS), np.random.default_rng(0).gamma(4, 1, (*SHAPE, 30))
    assert audit(as_fit({"mu": mu}, model, COUNTS)).verdict == "pass"
    assert audit(as_fit({"mu": mu, "total": mu[::-1].sum(axis=2)}, model, COUNTS)).with_verdict("fail") == ["total"]


@pytest.mark.parametrize("response", ["linear", pytest.param("switch", marks=pytest.mark.long)])
def test_a_perturbation_fit_by_nuts_passes(response):
    assert audit(fitted(response, "nuts")).verdict == "pass"
