from dataclasses import replace
from functools import partial

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import stats

import pyvalid
from pyvalid.checks.sbc.posterior import PosteriorDesign
from pyvalid.data.counts import Counts
from pyvalid.engines import gibbs
from pyvalid.support.errors import InputError
from tests.conjugate import QUIET, GammaPoisson, as_fit, design, diverging, exact

# The prior is wide, and the observed genes are rare.
WIDE = GammaPoisson(shape=1.0, rate=0.01)
RARE = Counts.from_arrays(np.random.default_rng(0).poisson(0.2, (30, 10)))
calibrate = partial(pyvalid.sbc, sims=60, rank_draws=20, false_alarm=1e-3, **QUIET)


def fit_of(engine, seed=0, draws=400):
    return engine(WIDE, RARE, pyvalid.Settings(seed=seed, draws=draws))


def asymptotic(model, counts, settings):
    """Laplace's approximation on the log scale, which is good unless a gene has few counts."""
    shape, rate = model.shape + counts.matrix.sum(axis=1), model.rate + len(counts.cells)
    noise = np.random.default_rng(settings.seed).standard_normal((1, settings.draws or 200, len(shape)))
    return as_fit({"mu": shape / rate * np.exp(noise / np.sqrt(shape))}, model, counts)


def test_an_exact_engine_passes():
    result = calibrate(posterior=fit_of(exact), engine=exact)
    assert result.verdict == "pass"
    assert "near the fit's data" in result.headline
    assert "wrong prior" in result.advice
    assert set(result.simulations["cells"]) == {20}


def test_uniform_ranks_do_not_pass_if_the_audit_fails_the_fit():
    result = calibrate(posterior=fit_of(exact), engine=exact)
    doubted = replace(result, design=replace(result.design, faults="too low for mu"))
    assert (result.verdict, doubted.verdict) == ("pass", "inconclusive")
    assert "their truths come from a wrong fit" in doubted.headline


def sticky(model, counts, settings):
    """Its draws are too narrow for a gene with under five counts."""
    return exact(model, counts, settings, width=np.where(counts.matrix.sum(axis=1) < 5, 0.5, 1))


# Laplace's error here is much like that of another prior, which a fit by the same engine would share and hide.
@pytest.mark.parametrize(("engine", "fitted_by"), [(sticky, sticky), (asymptotic, exact)])
def test_an_engine_that_is_wrong_only_near_the_data_passes_prior_sbc_and_fails_this(engine, fitted_by):
    assert calibrate(model=WIDE, like=design(30, 20), engine=engine).verdict == "pass"
    assert "mu" in calibrate(posterior=fit_of(fitted_by), engine=engine).miscalibrated


def test_divergences_of_the_fit_itself_are_told():
    assert (
        "had 95 divergences" in calibrate(posterior=fit_of(partial(diverging, one_in=1)), engine=exact, sims=2).headline
    )


def test_more_simulations_extend_a_checkpoint_but_another_fit_is_refused(tmp_path):
    run = partial(calibrate, posterior=fit_of(exact), engine=exact)
    run(sims=3, checkpoint=tmp_path)
    np.testing.assert_array_equal(run(sims=7, checkpoint=tmp_path).ranks["mu"].values, run(sims=7).ranks["mu"].values)
    with pytest.raises(InputError, match="posterior was"):
        run(posterior=fit_of(exact, seed=1), checkpoint=tmp_path)


@pytest.mark.parametrize(
    ("fit", "options", "message"),
    [
        (partial(fit_of, exact, draws=100), {}, r"enough for \d+ simulations, not 60.*`min_ess=120`"),
        (partial(fit_of, partial(exact, shift=np.where(np.arange(30), 0, np.nan))), {}, "lacks some draws of 'mu'"),
        (partial(fit_of, exact), {"genes": 5}, "leave out `genes`"),
        (partial(fit_of, exact), {"simulator": WIDE}, "leave out `simulator`"),
    ],
)
def test_what_cannot_serve_is_refused(fit, options, message):
    with pytest.raises(InputError, match=message):
        calibrate(posterior=fit(), engine=exact, **options)


def prior_draws_as_fit(model, counts, count=40):
    rng = np.random.default_rng(0)
    draws = [model.draw_prior(counts, rng) for _ in range(count)]
    return as_fit({name: np.array([[each[name] for each in draws]]) for name in model.parameters}, model, counts)


@pytest.mark.parametrize(("spikes", "shape"), [(4, (12, 5)), (0, (6, 10))])
def test_basics_gains_genes_with_spike_ins_and_cells_without(spikes, shape):
    data = pyvalid.simulate(genes=6, cells=5, spikes=spikes, batches=2)
    fit = prior_draws_as_fit(data.model, data.counts)
    drawn = PosteriorDesign.from_fit(fit, 2, ("sigma2",)).draw(np.random.default_rng(0), 1)
    assert drawn.counts.matrix.shape == shape
    assert drawn.counts.select(genes=np.arange(6), cells=np.arange(5)).difference(data.counts) is None
    for name, value in fit.values(0, 20).items():
        np.testing.assert_array_equal(np.ravel(drawn.truth[name])[: value.size], value.ravel())
    assert np.isfinite(drawn.model.resolve(drawn.counts).log_likelihood(drawn.truth, drawn.counts))


def test_a_block_with_few_independent_draws_in_the_fit_is_not_judged():
    data = pyvalid.simulate(genes=3, cells=3, regression=False)
    fit = prior_draws_as_fit(data.model, data.counts)
    fit = replace(fit, convergence=replace(fit.convergence, ess=fit.convergence.ess | {"phi": np.ones(3)}))
    found = calibrate(posterior=fit, engine=lambda *given: prior_draws_as_fit(*given[:2]), sims=2, ess_for=["theta"])
    scarce = found.blocks.query("reading == 'too few independent draws in the fit'")
    assert list(scarce.index) == ["phi", "log_likelihood"]
    assert "--min-ess 4" in found.advice


def test_a_numpyro_models_new_cells_follow_the_shared_parameters():
    def program(data, plate):
        centre = numpyro.sample("centre", dist.Normal(0, 3))
        with numpyro.plate(plate, data["counts"].shape[1]):
            size = numpyro.sample("size", dist.LogNormal(centre, 0.01))
        numpyro.sample("counts", dist.Poisson(size[None]), obs=data["counts"])

    def design_with(plate):
        model = pyvalid.NumPyroModel(partial(program, plate=plate)).resolve(RARE)
        return PosteriorDesign.from_fit(prior_draws_as_fit(model, RARE), 2, ("centre",))

    truth = design_with("cell").draw(np.random.default_rng(0)).truth
    np.testing.assert_allclose(np.log(truth["size"]), np.full(20, truth["centre"]), atol=0.05)
    with pytest.raises(InputError, match='size grows with them, and is not in a plate called "cell"'):
        design_with("sample")


def test_cells_that_are_centred_on_each_other_cannot_be_added():
    def centred(data):
        with numpyro.plate("cell", data["counts"].shape[1]):
            z = numpyro.sample("z", dist.LogNormal())
        numpyro.sample("counts", dist.Poisson((z / z.mean())[None]), obs=data["counts"])

    with pytest.raises(InputError, match="change the likelihood of the observed ones"):
        PosteriorDesign.from_fit(prior_draws_as_fit(pyvalid.NumPyroModel(centred).resolve(RARE), RARE), 2, ())


def test_an_error_that_the_fit_and_the_engine_share_does_not_pass():
    """An exact engine for another prior updates its own fit rightly, so the ranks are uniform."""

    def program(data):
        with numpyro.plate("gene", len(data["counts"])):
            mu = numpyro.sample("mu", dist.Gamma(WIDE.shape, WIDE.rate))
        numpyro.sample("counts", dist.Poisson(mu[:, None]), obs=data["counts"])

    def engine(model, counts, settings, shape):
        return as_fit(exact(replace(WIDE, shape=shape), counts, settings).draws, model, counts)

    model, settings = pyvalid.NumPyroModel(program).resolve(RARE), pyvalid.Settings(draws=1000)
    right, wrong = (
        calibrate(posterior=engine(model, RARE, settings, shape), engine=partial(engine, shape=shape), sims=50)
        for shape in (WIDE.shape, 3.0)
    )
    assert (right.verdict, wrong.verdict) == ("pass", "inconclusive")
    assert "the fit's own draws are wrong: too high for mu" in wrong.headline


@pytest.mark.long
def test_false_alarms_of_an_exact_engine_with_the_fewest_draws_allowed():
    """Each run has a fit of its own, whose autocorrelation leaves little more than the ESS that is asked for."""
    failed, model, counts = 0, WIDE, RARE.select(genes=np.arange(5))
    for seed in range(200):
        fit = exact(model, counts, pyvalid.Settings(seed=seed, draws=3000), memory=0.9)
        sims = int(fit.convergence.least_ess / 2)
        failed += calibrate(posterior=fit, engine=exact, sims=sims, seed=seed, false_alarm=0.1).verdict == "fail"
    print(failed, "of 200 fail at a stated 10%")
    assert 0 < failed <= stats.binom.isf(1e-3, 200, 0.1)


def one_byte(model, counts, settings):
    """gibbs, behind a reader that caps each count at 255."""
    return gibbs.sample(model, replace(counts, matrix=counts.matrix.minimum(255)), settings)


@pytest.mark.long
@pytest.mark.parametrize(
    ("spikes", "fitted_by", "caught"),
    [(10, one_byte, {"fail"}), (0, gibbs.sample, {"fail"}), (0, one_byte, {"fail", "inconclusive"})],
    ids=["spikes", "no-spikes", "shared-fault"],
)
def test_a_fault_in_gibbs_that_only_abundant_genes_meet(spikes, fitted_by, caught):
    """Under the prior about one gene in 150 has a mean over 255. Three of the observed 30 have a mean of 600.

    Without spike-ins, the ranks of 50 simulations can miss a fault that the fit shares. The audit must find it.
    """
    data = pyvalid.simulate(genes=30, cells=20, spikes=spikes, regression=False)
    truth = data.truth | {"mu": np.r_[np.full(3, 600.0), data.truth["mu"][3:]]}
    observed = data.model.draw_counts(truth, data.counts, np.random.default_rng(1))
    run = partial(calibrate, sims=50, rank_draws=50, false_alarm=0.01, warmup=400)
    assert run(engine=one_byte, model=data.model, like=observed).verdict == "pass"
    for engine, first, verdicts in [(gibbs.sample, gibbs.sample, {"pass"}), (one_byte, fitted_by, caught)]:
        fit = first(data.model, observed, pyvalid.Settings(jobs=1))
        found = run(posterior=replace(fit, counts=observed), engine=engine)
        print(found.headline)
        assert found.verdict in verdicts
        assert ("audit finds" in found.headline) == (first is one_byte)
