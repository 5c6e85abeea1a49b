from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Barrier
from time import sleep

import jax.numpy as jnp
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
from tests.conjugate import QUIET, as_fit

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
    run = {"model": model, "warmup": 100, "chains": 1, **QUIET}
    assert pyvalid.sbc(sims=50, like=LIKE, rank_draws=20, false_alarm=1e-3, **run).verdict == "pass"
    fit = pyvalid.fit(Simulation.draw(model.resolve(LIKE), LIKE, np.random.default_rng(1)), **run)
    verdicts = pyvalid.ppc(fit, draws=50, false_alarm=1e-3, **QUIET).blocks["verdict"]
    assert set(verdicts.drop("gene_dependence")) == {"pass"}  # so few genes could not show cell types


def test_closures_with_other_numbers_are_other_models():
    def with_shape(shape):
        return pyvalid.NumPyroModel(lambda data: numpyro.sample("mu", dist.Gamma(shape)))

    assert with_shape(1.0).describe() == with_shape(1.0).describe() != with_shape(2.0).describe()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda data: numpyro.sample("mu", dist.Normal()), "add a site"),
        (lambda data: (poisson(data), numpyro.sample("on", dist.Bernoulli(0.5))), "discrete"),
        (lambda data: data["libary"], "Did you mean library"),
        (lambda data: data["n_levels"]["library"], "n_levels.*not there"),
        (lambda data: np.log(data["library"]), "Use jax.numpy"),
        (lambda data: int(data["batch"].max()), "take sizes from"),
    ],
)
def test_a_model_that_cannot_be_fitted_is_refused(function, message):
    with pytest.raises(InputError, match=message):
        pyvalid.NumPyroModel(function).resolve(LIKE)


DONORS = pd.Categorical(["c", "a", "b"] * 8, ["c", "b", "a"])
TREATED = np.arange(24) % 2 == 1
STUDY = pyvalid.Counts.from_arrays(
    np.random.default_rng(0).poisson(7 * np.array([1, 2, 4])[DONORS.codes] * 2.0**TREATED, (4, 24)),
    cell_table=pd.DataFrame({"donor": DONORS, "treated": TREATED, "note": ["x", None] * 12}),
)


def by_donor(data):
    with numpyro.plate("gene", len(data["counts"])):
        log_mu = numpyro.sample("log_mu", dist.Normal(0, 100))
    mu = numpyro.deterministic("mu", jnp.exp(log_mu))
    others = numpyro.sample("others", dist.Normal().expand([data["n_levels"]["donor"] - 1]))
    with numpyro.plate("donor", data["n_levels"]["donor"]):
        offset = numpyro.deterministic("offset", jnp.append(0, others))
    log_size = offset[data["donor"]] + numpyro.sample("effect", dist.Normal()) * data["treated"]
    numpyro.sample("counts", dist.Poisson(jnp.outer(mu, jnp.exp(log_size))), obs=data["counts"])


@pytest.fixture(scope="module")
def fit():
    return pyvalid.fit(STUDY, model=pyvalid.NumPyroModel(by_donor), no_filter=True, chains=2, min_ess=100, **QUIET)


def test_levels_and_booleans_reach_it_and_a_vague_prior_does_not_lose_nuts(fit):
    assert fit.converged and fit.run.engine == "nuts"
    for name, truth in {"log_mu": np.log(7), "others": np.log([2, 4]), "effect": np.log(2)}.items():
        draws = fit.flat(name)
        assert (abs(draws.mean((0, 1)) - truth) < 4 * draws.std((0, 1))).all()  # false alarms: 0.04% in all
        assert draws.std((0, 1)).max() < 0.2
    assert list(fit.model.covariates(fit.counts)) == ["donor", "treated"]


def test_deterministic_sites_are_kept_labelled_and_worked_out_for_an_engine_that_omits_them(fit):
    assert fit.labels("offset") == ["c", "b", "a"] and fit.draws["mu"].dims == ("chain", "draw", "gene")
    np.testing.assert_allclose(fit.draws["mu"], np.exp(fit.draws["log_mu"]))
    sampled = {name: fit.draws[name].values for name in ("log_mu", "others", "effect")}
    np.testing.assert_allclose(as_fit(sampled, fit.model, fit.counts).draws["offset"], fit.draws["offset"])
    with pytest.raises(InputError, match="gave no draws of.*'others'"):
        as_fit({"log_mu": sampled["log_mu"]}, fit.model, fit.counts)


def test_a_missing_level_is_refused_only_in_a_column_that_is_read():
    table = STUDY.cell_table.assign(donor=DONORS.remove_categories("b"))
    with pytest.raises(InputError, match="'donor' is missing.*cell_3"):
        pyvalid.NumPyroModel(by_donor).resolve(replace(STUDY, cell_table=table))


def test_its_fit_opens_without_its_code_and_serves_every_check_with_it(fit, tmp_path):
    bare = pyvalid.load_fit(pyvalid.load_fit(fit.save(tmp_path / "fit.nc")).save(tmp_path / "again.nc"))
    assert bare.draws.identical(fit.draws) and repr(bare) == repr(fit)
    assert bare.model.parameters == fit.model.parameters and pyvalid.summary(bare).verdict == "pass"
    with pytest.raises(InputError, match=r"load_fit\(path, model="):
        pyvalid.ppc(bare, **QUIET)
    whole = pyvalid.load_fit(tmp_path / "again.nc", model=pyvalid.NumPyroModel(by_donor))
    assert whole.run.notes == ()
    assert whole.model.log_likelihood(fit.values(0, 0), whole.counts) == fit.model.log_likelihood(
        fit.values(0, 0), STUDY
    )
    with pytest.raises(InputError, match="only one of them has the parameters"):
        pyvalid.load_fit(bare, model=pyvalid.NumPyroModel(with_factor))


def with_factor(data):
    with numpyro.plate("gene", len(data["counts"])):
        mu = numpyro.sample("mu", dist.Gamma(4.0, 1.0))
    numpyro.factor("likelihood", dist.Poisson(mu[:, None]).log_prob(data["counts"]).sum())


def test_a_factor_is_calibrated_given_a_simulator_and_asks_for_one_otherwise():
    def simulator(like, rng):
        mu = rng.gamma(4.0, 1.0, len(like.genes))
        return {"mu": mu, "counts": rng.poisson(mu[:, None], like.matrix.shape)}

    model = pyvalid.NumPyroModel(with_factor).resolve(LIKE)
    with pytest.raises(InputError, match="'likelihood' is a factor.*`simulator`"):
        model.draw_prior(LIKE, np.random.default_rng(0))
    run = {"model": model, "like": LIKE, "warmup": 100, "chains": 1, "rank_draws": 20, "false_alarm": 1e-3, **QUIET}
    assert pyvalid.sbc(sims=50, simulator=simulator, **run).verdict == "pass"


def test_a_funnel_diverges_and_so_has_not_converged():
    def funnel(data):
        scale = numpyro.sample("scale", dist.LogNormal(0, 3))
        mu = numpyro.sample("mu", dist.LogNormal(1, scale).expand([3]))
        numpyro.sample("counts", dist.Poisson(mu[:, None]), obs=data["counts"])

    counts = pyvalid.Counts.from_arrays(np.tile([3, 2, 3, 3], (3, 1)))
    fit = pyvalid.fit(counts, model=pyvalid.NumPyroModel(funnel), draws=500, min_ess=1, no_filter=True, **QUIET)
    assert fit.convergence.divergences > 0 and not fit.converged


@pytest.mark.parametrize("engine", ["nuts", pytest.param("vi", marks=pytest.mark.long)])
def test_fits_in_several_threads_at_once_are_those_of_one_thread(engine):
    def slow(data):
        with numpyro.plate("gene", len(data["counts"])):
            sleep(0.002)  # Another thread gets its turn while this one's handlers are on NumPyro's stack.
            mu = numpyro.sample("mu", dist.Gamma(4.0, 1.0))
        numpyro.sample("counts", dist.Poisson(mu[:, None]), obs=data["counts"])

    def run(genes, wait=lambda: None):
        like = pyvalid.Counts.from_arrays(np.zeros((genes, 8), int))
        wait()
        made = Simulation.draw(pyvalid.NumPyroModel(slow).resolve(like), like, np.random.default_rng(0))
        return pyvalid.fit(made, model=made.model, engine=engine, no_filter=True, chains=1, draws=20, **QUIET).draws

    together = Barrier(2)
    with ThreadPoolExecutor(2) as pool:
        found = list(pool.map(lambda genes: run(genes, together.wait), [2, 3]))
    assert all(draws.identical(run(genes)) for genes, draws in zip([2, 3], found, strict=True))


def test_a_value_that_is_changed_between_two_fits_makes_another_model():
    """As in a notebook, the function is the same object both times."""
    prior = {"centre": 0.0}

    def tight(data):
        mu = numpyro.sample("mu", dist.LogNormal(prior["centre"], 1e-3))
        numpyro.sample("counts", dist.Poisson(mu), obs=data["counts"])

    first = pyvalid.NumPyroModel(tight).resolve(LIKE)
    described = first.describe()
    assert first.draw_prior(LIKE, np.random.default_rng(0))["mu"] == pytest.approx(1, rel=0.01)
    prior["centre"] = 2.0
    second = first.resolve(LIKE)
    assert second.draw_prior(LIKE, np.random.default_rng(0))["mu"] == pytest.approx(np.exp(2), rel=0.01)
    assert second.program(LIKE).model != first.program(LIKE).model == replace(first).program(LIKE).model
    assert first.describe() == described != second.describe()


def test_library_sizes_taken_from_the_counts_cannot_be_simulated():
    """The design's counts are all 0, so every data set would be too, and any engine that gave the prior would pass."""

    def by_total(data):
        share = numpyro.sample("share", dist.LogNormal().expand([len(data["counts"])]))
        numpyro.sample("counts", dist.Poisson(jnp.outer(share, data["counts"].sum(0))), obs=data["counts"])

    with pytest.raises(InputError, match="depend on the very counts"):
        pyvalid.sbc(model=pyvalid.NumPyroModel(by_total), sims=2, **QUIET)


def test_the_truth_of_a_deterministic_site_is_of_the_simulated_counts():
    def with_total(data):
        poisson(data)
        numpyro.deterministic("total", data["counts"].sum())

    made = Simulation.draw(pyvalid.NumPyroModel(with_total).resolve(LIKE), LIKE, np.random.default_rng(0))
    assert made.truth["total"] == made.counts.matrix.sum() > 0


def test_a_column_called_batch_is_not_hidden_in_silence():
    model = pyvalid.NumPyroModel(lambda data: (poisson(data), data["batch"]))
    counts = replace(LIKE, cell_table=LIKE.cell_table.assign(batch=list("ba") * 4))
    with pytest.raises(InputError, match='`batch="batch"`'):
        model.resolve(counts)
    assert "mu" in model.resolve(replace(counts, batch=np.array(list("ba") * 4))).parameters


def test_sites_within_a_scope_are_saved_and_given_to_arviz(tmp_path):
    def scoped(data):
        with numpyro.handlers.scope(prefix="prior"):
            mu = numpyro.sample("mu", dist.Gamma(4.0).expand([3]))
        numpyro.sample("counts", dist.Poisson(mu[:, None]), obs=data["counts"])

    model = pyvalid.NumPyroModel(scoped).resolve(LIKE)
    fit = as_fit({"prior/mu": np.random.default_rng(0).gamma(4, size=(1, 20, 3))}, model, LIKE)
    assert pyvalid.load_fit(fit.save(tmp_path / "fit.nc"), model=model).draws.identical(fit.draws)
    assert len(fit.to_arviz(draws=2)["log_prior"].data_vars) == 1


def test_an_engines_labelled_draws_go_by_their_labels_and_a_wrong_shape_is_explained(fit):
    turned = fit.draws.isel(gene=[2, 0, 3, 1], donor=[1, 2, 0]).transpose()
    assert as_fit(turned, fit.model, fit.counts).draws.identical(fit.draws)
    for wrong in (fit.draws["log_mu"].values[0], fit.draws["log_mu"].values[..., :3]):
        with pytest.raises(InputError, match=r"log_mu have the shape .* must be \(chain, draw, 4 of gene\)"):
            as_fit({**fit.draws, "log_mu": wrong}, fit.model, fit.counts)
