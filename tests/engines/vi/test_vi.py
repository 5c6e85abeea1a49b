import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import stats

import pyvalid
from pyvalid import InputError, Settings
from pyvalid.engines import vi
from pyvalid.engines.vi.guides import Guide
from pyvalid.models.model import Model, Parameter
from pyvalid.models.program import Program
from pyvalid.posterior.importance import gene_k_hat, pareto_k
from tests.doses import SIMULATION, fitted, model

CORRELATION = 0.8


def normal_pair(centre):
    first = numpyro.sample("first", dist.Normal(centre, 1))
    numpyro.sample("second", dist.Normal(CORRELATION * (first - centre), np.sqrt(1 - CORRELATION**2)))


class Pairs(Model):
    """Each gene has two standard Normal parameters with a known correlation."""

    parameters = dict.fromkeys(["first", "second"], Parameter(("gene",), False))

    def draw_prior(self, like, rng):
        raise NotImplementedError

    def program(self, counts):
        return Program(normal_pair, (), {}, independent=(np.linspace(-3, 3, len(counts.genes)),))


@pytest.mark.parametrize(("guide", "sd", "correlation"), [("structured", 1, CORRELATION), ("mean-field", 0.6, 0)])
def test_each_guide_finds_its_known_optimum(guide, sd, correlation):
    fit = vi.sample(Pairs(), SIMULATION.counts, Settings(guide=guide))
    first, second = fit.flat("first") - np.linspace(-3, 3, 30), fit.flat("second")
    # These average 48,000 draws of 30 separate fits. The bounds are the optimiser's own tolerance.
    assert [first.mean(), first.std() / sd, second.std() / sd] == pytest.approx([0, 1, 1], abs=0.05)
    assert np.corrcoef(first.ravel(), second.ravel())[0, 1] == pytest.approx(correlation, abs=0.05)
    assert (np.median(gene_k_hat(fit)) > 0.5) == (guide == "mean-field")
    assert fit.converged


def test_an_optimiser_that_is_cut_short_does_not_count_as_converged():
    fit = vi.sample(Pairs(), SIMULATION.counts, Settings(guide="mean-field", init="feasible", restarts=1, steps=150))
    assert not fit.converged
    assert "still moving" in str(fit)


@pytest.mark.parametrize("width", [3, 10])
def test_the_guides_density_is_that_of_its_draws(width):
    guide, rng = Guide(((2, 3), (width, 1)), structured=True), np.random.default_rng(0)
    noise = rng.normal(size=6 + width)

    @jax.jit
    def evaluate(shifts):
        params = {name: value + shifts[name] for name, value in guide.first(noise).items()}
        return guide.log_density(params, guide.push(params, noise)).sum(), jax.jacfwd(guide.push, 1)(params, noise)

    shapes = jax.eval_shape(guide.first, noise)
    density, jacobian = evaluate({name: rng.normal(size=value.shape) for name, value in shapes.items()})
    assert density == pytest.approx(stats.norm.logpdf(noise).sum() - np.linalg.slogdet(jacobian)[1])


def test_k_hat_is_the_tail_index_of_the_ratios():
    log_ratios = np.array([[0.2], [0.9]]) * stats.expon.ppf((np.arange(20_000) + 0.5) / 20_000)
    assert pareto_k(log_ratios) == pytest.approx([0.2, 0.9], abs=0.03)
    assert np.isnan(pareto_k(np.full((1, 200), np.inf))).all()


def test_a_flat_tail_has_no_k_hat_and_spares_the_other_genes():
    log_ratios = np.array([[0.0], [0.5]]) * stats.expon.ppf((np.arange(1000) + 0.5) / 1000)
    assert np.isnan(pareto_k(log_ratios)).tolist() == [True, False]


def lost(fit):
    truth = SIMULATION.truth["gamma"].dropna()
    return int((abs(fit.draws["gamma"].median(["chain", "draw"]).to_series()[truth.index] - truth) > 0.15).sum())


def test_the_default_finds_every_switch():
    assert lost(fitted("switch", "vi")) == 0


@pytest.mark.long
def test_restarts_escape_the_local_optima_of_a_bad_start():
    options = {"model": model("switch", preset="paper"), "guide": "mean-field", "init": "feasible", "progress": False}
    once, several = (pyvalid.fit(SIMULATION.counts, engine="vi", restarts=count, **options) for count in (1, 8))
    assert lost(several) < lost(once)


@pytest.mark.parametrize("init", ["median", "uniform"])
def test_other_starts_reach_the_same_optimum(init):
    fit = vi.sample(Pairs(), SIMULATION.counts, Settings(guide="mean-field", init=init, restarts=1))
    assert (fit.flat("first") - np.linspace(-3, 3, 30)).std() == pytest.approx(0.6, rel=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"engine": "vi", "init": "zero"}, "median, uniform, feasible"),
        ({"engine": "vi", "thin": 2}, "has no `thin`"),
        ({"engine": "vi", "restarts": 0}, "`restarts`"),
        ({"engine": "gibbs", "guide": "mean-field"}, 'engine="vi"'),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        pyvalid.fit(SIMULATION.counts, progress=False, **options)


@pytest.mark.long
def test_sbc_catches_the_mean_field_guide_and_not_the_structured_one():
    fixed = pyvalid.Perturbation("linear", library="library", priors={"freq_median": 0.03, "freq_sd": 0.5})
    options = {"model": fixed, "like": pyvalid.simulate_doses(genes=16, cells=100).counts, "sims": 100, "jobs": 1}
    narrow, sound = (
        pyvalid.sbc(engine="vi", guide=guide, false_alarm=1e-3, progress=False, **options).blocks
        for guide in ("mean-field", "structured")
    )
    assert list(narrow.loc[["freq", "beta"], "reading"]) == ["too narrow"] * 2
    assert set(sound["verdict"]) == {"pass"}
