from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy import special, stats

import pyvalid
from pyvalid.checks.sensitivity.questions import ask
from pyvalid.models.model import Parameter
from pyvalid.models.simulation import Simulation
from pyvalid.posterior.fit import Fit
from pyvalid.support.errors import InputError
from tests.conjugate import QUIET, GammaPoisson, design, exact
from tests.fits import made_up_fit


@pytest.fixture(scope="module")
def data():
    return Simulation.draw(GammaPoisson(), design(), np.random.default_rng(0))


def vary(data, other, engine=exact, **options):
    options = {"draws": 1000, "false_alarm": 1e-3, **QUIET} | options
    return pyvalid.sensitivity(data, model=GammaPoisson(), alternatives={"other": other}, engine=engine, **options)


def test_shifts_are_the_exact_ones_and_genes_are_ranked_by_them(data, tmp_path):
    result, totals = vary(data, GammaPoisson(shape=12)), data.counts.matrix.sum(axis=1)
    expected = (special.digamma(12 + totals) - special.digamma(4 + totals)) / np.sqrt(special.polygamma(1, 4 + totals))
    ranked = result.genes.xs("mu", level="block")
    found = ranked.loc[data.counts.genes]
    assert (np.abs(found["shift"] - expected) / np.hypot(found["error"], expected / 77)).max() < stats.norm.isf(
        1e-3 / 60
    )
    assert ranked["shift"].abs().is_monotonic_decreasing
    assert result.verdict == "fail"
    assert result.tables["intervals-1"]["truth"].iloc[0] == data.truth["mu"][data.counts.genes.get_loc(ranked.index[0])]
    assert {file.stem for file in result.save(tmp_path / "out").parent.glob("*.csv")} == set(result.tables)
    assert result.calls is None


def test_noise_is_not_taken_for_a_shift(data):
    result = vary(data, GammaPoisson(shape=4.001), draws=200)
    assert result.verdict == "pass"
    assert result.blocks.loc["mu", "moved"] == 0
    assert "Do the estimates hold when the choice of model changes? [yes]" in repr(result)


def test_short_chains_are_inconclusive(data):
    assert vary(data, GammaPoisson(shape=12), partial(exact, memory=0.99), draws=100).verdict == "inconclusive"


@pytest.mark.parametrize("width", [np.nan, 0])
def test_one_missing_or_stuck_gene_withholds_a_pass(data, width):
    engine = partial(exact, width=np.where(np.arange(30) == 4, width, 1))
    assert vary(data, GammaPoisson(shape=4.001), engine).verdict == "inconclusive"


def test_divergences_withhold_a_pass(data):
    def engine(model, counts, settings):
        fit = exact(model, counts, settings)
        return Fit.from_arrays({"mu": fit.flat("mu")}, model, counts, replace(fit.run, details={"divergences": 9}))

    result = vary(data, GammaPoisson(shape=4.001), engine)
    assert result.verdict == "inconclusive"
    assert "diverged" in result.headline


def test_a_constant_entry_of_a_derived_block_is_no_stuck_chain(data):
    class Relative(GammaPoisson):
        @property
        def parameters(self):
            return super().parameters | {"relative": Parameter(("gene",), False, derived=True)}

    def engine(model, counts, settings):
        fit = exact(GammaPoisson(model.shape), counts, settings)
        mu = fit.flat("mu")
        return Fit.from_arrays({"mu": mu, "relative": mu - mu[:, :, :1]}, model, counts, fit.run)

    others = {"other": Relative(4.001)}
    result = pyvalid.sensitivity(data, model=Relative(), alternatives=others, engine=engine, draws=1000, **QUIET)
    assert result.blocks["verdict"].to_dict() == {"mu": "pass", "relative": "pass"}


def test_a_pass_names_the_genes_that_move_all_the_same(data):
    def engine(model, counts, settings):
        return exact(model, counts, settings, shift=1.0 * (model.shape > 4) * (np.arange(30) == 4))

    result = vary(data, GammaPoisson(shape=4.001), engine)
    assert result.verdict == "pass"
    assert "moves 'gene_5' by more" in result.headline


def test_a_prior_that_the_engine_refuses_is_an_error(data):
    def engine(model, counts, settings):
        if model.shape > 4:
            raise InputError("Use another engine.")
        return exact(model, counts, settings)

    with pytest.raises(InputError, match="No fit of other ran: Use another"):
        vary(data, GammaPoisson(shape=12), engine)


def test_a_models_own_questions_are_the_default_and_one_that_the_engine_refuses_is_left_out(data):
    class Suggesting(GammaPoisson):
        def alternatives(self, counts):
            changes = {"the shape": {"shape": 12}, "the rate": {"rate": 9}}
            return {topic: {"own": self, "new": replace(self, **change)} for topic, change in changes.items()}

    def engine(model, counts, settings):
        if model.rate > 1:
            raise InputError("Use another engine.")
        return exact(model, counts, settings)

    result = pyvalid.sensitivity(data, model=Suggesting(), engine=engine, draws=1000, **QUIET)
    assert result.headline.startswith("Changing the shape (new) moves mu by")
    assert "when the rate changes? [not run] Use another engine." in repr(result)


def test_theta_follows_the_prior_on_s_and_the_genes_do_not():
    source = pyvalid.simulate(regression=False, priors={"b_s": 400, "mu_mu": 5})
    result = pyvalid.sensitivity(source, regression=False, vary=["s"], replicates=1, chains=1, draws=1000, **QUIET)
    assert result.blocks.loc[["theta", "mu", "delta"], "verdict"].tolist() == ["fail", "pass", "pass"]
    assert result.verdict == "pass"
    assert "the prior on s drives" in result.headline


@pytest.mark.parametrize(
    ("options", "changed"),
    [
        ({}, {"mu_mu", "s2_mu", "s2_beta", "k", "eta", "b_sigma2"}),
        ({"preset": "paper", "regression": False}, {"mu_mu", "s2_mu", "s2_delta", "a_delta", "b_delta", "a_s", "b_s"}),
    ],
)
def test_the_default_priors_are_those_that_bear_on_the_genes(options, changed):
    counts = pyvalid.simulate().counts
    model = pyvalid.Basics.from_options(spikes=True, **options).resolve(counts)
    own, questions = model.describe()["priors"], ask(model, counts, {}, {})
    assert all(question.baseline.describe() == model.describe() for question in questions)
    others = [other.describe()["priors"] for question in questions for other in question.models.values()]
    assert {name for priors in others for name in priors if priors[name] != own.get(name)} == changed


def test_a_trend_with_other_coefficients_is_compared_in_all_else():
    result = pyvalid.sensitivity(pyvalid.simulate(), vary={"k": [6]}, engine=made_up, replicates=1, **QUIET)
    assert set(result.questions[0].baseline.parameters) - set(result.blocks.index) == {"beta"}
    assert "k 6" in repr(result)


def made_up(model, counts, settings):
    return made_up_fit(Simulation.draw(model, counts, np.random.default_rng(0)), 0, chains=1, draws=100)


def test_sampled_genes_keep_their_priors():
    counts = pyvalid.simulate(spikes=0).counts
    model = pyvalid.Basics(spikes=False).resolve(counts)
    result = pyvalid.sensitivity(counts, vary={"eta": [3]}, genes=20, engine=made_up, no_filter=True, **QUIET)
    smaller, kept = result.questions[0].models["eta 5"], result.counts
    np.testing.assert_array_equal(smaller.priors.mu_mu, model.priors.mu_mu[counts.genes.get_indexer(kept.genes)])
    assert smaller.priors.constraint == pytest.approx(smaller.priors.mu_mu.mean() + 0.25, abs=0.2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vary": {"nonsense": [1]}}, "no prior called"),
        ({"vary": {"s2_delta": [1]}}, "plays no part"),
        ({"vary": ["eta"]}, "which values"),
        ({"vary": {"eta": [5]}}, "already has"),
        ({"vary": {"eta": [-1]}}, "must lie between"),
        ({"vary": ["contamination"], "regression": True}, "regression"),
        ({"replicates": 0}, "`replicates`"),
        ({"model": GammaPoisson()}, "`alternatives`"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        pyvalid.sensitivity(pyvalid.simulate(), **options | QUIET)


def test_a_few_refits_share_their_chains_among_threads_with_the_same_result():
    counts = pyvalid.simulate(genes=12, cells=10, seed=4).counts
    options = {"vary": {"s2_mu": [2]}, "replicates": 1, "draws": 100, "warmup": 60, "progress": False}
    alone, shared = (pyvalid.sensitivity(counts, jobs=jobs, **options) for jobs in (1, 2))
    assert alone.genes["shift"].abs().max() > 0
    assert shared.genes.equals(alone.genes)
