"""Three statements of the model must agree: SciPy's or R's densities, the plain NumPyro model, and the fast one."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from numpyro import handlers
from numpyro.infer.util import log_density
from scipy import special, stats

import bridge
from pyvalid.models.basics.plain import plain_model
from pyvalid.models.simulation import Simulation, blank_design, simulation_model
from tests.variants import VARIANTS


class SciPy:
    def normal(x, mean, variance):
        return stats.norm.logpdf(x, mean, np.sqrt(variance))

    def gamma(x, shape, rate):
        return stats.gamma.logpdf(x, shape, scale=1 / rate)

    def student(x, degrees):
        return stats.t.logpdf(x, degrees)

    def poisson(x, mean):
        return stats.poisson.logpmf(x, mean)

    def negative_binomial(x, mean, delta):
        return stats.nbinom.logpmf(x, 1 / delta, 1 / (1 + delta * mean))


def in_r(function, **arguments):
    arrays = np.broadcast_arrays(*arguments.values())
    flat = {name: array.ravel().astype(float) for name, array in zip(arguments, arrays, strict=True)}
    return np.asarray(bridge.call(function, **flat, log=True))


class R:
    def normal(x, mean, variance):
        return in_r("dnorm", x=x, mean=mean, sd=np.sqrt(variance))

    def gamma(x, shape, rate):
        return in_r("dgamma", x=x, shape=shape, rate=rate)

    def student(x, degrees):
        return in_r("dt", x=x, df=degrees)

    def poisson(x, mean):
        return in_r("dpois", **{"x": x, "lambda": mean})

    def negative_binomial(x, mean, delta):
        return in_r("dnbinom", x=x, size=1 / delta, mu=mean)


def log_likelihood(density, model, counts, at):
    mean = np.outer(at["mu"], at["nu"] * at.get("phi", 1))
    total = density.negative_binomial(counts.matrix.toarray(), mean, at["delta"][:, None]).sum()
    if model.spikes:
        total += density.poisson(counts.spike_counts, np.outer(counts.molecules, at["nu"])).sum()
    return total


def log_joint(density, model, counts, at):
    """From the equations in docs/methods/model.md, as a density in the plain model's sites."""
    p, log_mu, theta = model.priors, np.log(at["mu"]), at["theta"][counts.batch_codes]
    total = log_likelihood(density, model, counts, at) + density.normal(log_mu, p.mu_mu, p.s2_mu).sum()
    total += density.gamma(at["nu"], 1 / theta, 1 / (at["s"] * theta)).sum()
    total += density.gamma(at["s"], p.a_s, p.b_s).sum() + density.gamma(at["theta"], p.a_theta, p.b_theta).sum()
    if model.spikes:
        size = len(at["phi"])
        total += (p.p_phi - 1) * np.log(at["phi"] / size).sum()
        total += special.gammaln(size * p.p_phi) - size * special.gammaln(p.p_phi)
    else:  # conditioning divides by the density of the sum, along the unit vector that it lies on
        total -= density.normal(np.sqrt(model.pinned(len(log_mu)).sum()) * (p.constraint - p.mu_mu), 0, p.s2_mu).sum()
    if model.regression:
        centres = np.linspace(p.c_min, p.c_max, p.k - 2)
        bases = np.exp(-(((log_mu[:, None] - centres) / (1.2 * (centres[1] - centres[0]))) ** 2) / 2)
        trend, sigma = at["beta"][0] + at["beta"][1] * log_mu + bases @ at["beta"][2:], np.sqrt(at["sigma2"])
        np.testing.assert_allclose(np.log(at["delta"]) - trend, at["epsilon"], atol=1e-10)
        total += (density.student(at["epsilon"] / sigma, p.eta) - np.log(sigma)).sum()
        total += density.normal(at["beta"], 0, p.s2_beta * at["sigma2"]).sum()
        return total + (density.gamma(1 / at["sigma2"], p.a_sigma2, p.b_sigma2) - 2 * np.log(at["sigma2"])).sum()
    log_normal = np.exp(density.normal(np.log(at["delta"]), 0, p.s2_delta)) / at["delta"]
    gamma = np.exp(density.gamma(at["delta"], p.a_delta, p.b_delta))
    return total + np.log((1 - model.contamination) * log_normal + model.contamination * gamma).sum()


@pytest.fixture(params=[*VARIANTS, "unpinned"])
def simulation(request):
    model = simulation_model(**VARIANTS.get(request.param, VARIANTS["no-spikes"]))
    model = replace(model, unpinned=(2,)) if request.param == "unpinned" else model
    rng = np.random.default_rng(1)
    return Simulation.draw(model, blank_design(model, rng, genes=7, cells=5, spikes=3 * model.spikes, batches=2), rng)


@pytest.mark.parametrize("density", [SciPy, pytest.param(R, marks=pytest.mark.rpy2)])
def test_the_numpyro_model_has_the_stated_density(simulation, density):
    model, counts, at = simulation.model, simulation.counts, simulation.truth
    log_mu, pinned = np.log(at["mu"]), model.pinned(len(at["mu"]))
    sites = {name: at[name] for name in ("delta", "theta", "s", "nu", "beta", "sigma2") if name in at} | {
        "log_mu": log_mu,
        "pinned_spread": log_mu[pinned] - log_mu[pinned].mean(),
        "unpinned_log_mu": log_mu[~pinned],
        "log_delta": np.log(at["delta"]),
        "phi_share": at.get("phi", np.ones(1)) / len(counts.cells),
    }
    with jax.numpy_rank_promotion("allow"):
        ours = jax.jit(lambda: log_density(plain_model, (model, counts), {}, sites)[0])()
    assert ours == pytest.approx(log_joint(density, model, counts, at), abs=1e-6)
    assert model.log_likelihood(at, counts) == pytest.approx(log_likelihood(density, model, counts, at), abs=1e-9)


@pytest.mark.parametrize("natural", [False, True])
def test_the_fast_program_is_the_same_posterior_with_its_jacobian(simulation, natural):
    model, counts = simulation.model, simulation.counts
    program = model.program(counts).natural if natural else model.program(counts)
    start, unravel = jax.flatten_util.ravel_pytree(dict(program.start))
    pinned = np.flatnonzero(model.pinned(len(counts.genes)))

    def free(position):
        """The coordinates of log_joint, less one that a constraint fixes."""
        total, trace = log_density(program.model, program.args, {}, unravel(position))
        at = {name: trace[name]["value"] for name in model.parameters}
        parts = dict(at, mu=jax.numpy.log(at["mu"]))
        parts |= {"phi": at["phi"][1:]} if model.spikes else {"mu": jax.numpy.delete(parts["mu"], pinned[0])}
        if model.regression:
            parts["delta"] = jax.numpy.log(at["delta"])
            del parts["epsilon"]
        return jax.flatten_util.ravel_pytree(parts)[0], (total, at)

    evaluate, gaps = jax.jit(jax.jacfwd(free, has_aux=True)), []
    for position in np.random.default_rng(2).normal(np.asarray(start), size=(4, len(start))):
        jacobian, (total, at) = jax.tree.map(np.asarray, evaluate(position))
        # One direction of the program's space changes no parameter. It has a Normal prior, which is taken off here.
        _, singular, directions = np.linalg.svd(jacobian)
        spare = directions[-1] @ position
        gaps.append(total + spare**2 / 2 - np.log(singular).sum() - log_joint(SciPy, model, counts, at))
    assert np.ptp(gaps) < 1e-5


def test_the_simulator_draws_from_the_numpyro_models_prior():
    model, rng = simulation_model(**VARIANTS["spikes-regression"]), np.random.default_rng(3)
    like = blank_design(model, rng, genes=3, cells=4, spikes=2, batches=2)
    ours = [model.draw_prior(like, rng) for _ in range(2000)]

    def theirs(key):
        trace = handlers.trace(handlers.seed(plain_model, key)).get_trace(model, like)
        return {name: trace[name]["value"] for name in model.parameters}

    with jax.numpy_rank_promotion("allow"):
        reference = jax.jit(jax.vmap(theirs))(jax.random.split(jax.random.key(3), 2000))
    for name, draws in reference.items():  # a false alarm in 0.1% of runs, over all blocks
        last = [np.ravel(values[name])[-1] for values in ours]
        assert stats.ks_2samp(last, np.reshape(draws, (2000, -1))[:, -1]).pvalue > 1e-3 / len(reference), name
