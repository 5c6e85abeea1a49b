from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy import interpolate, sparse, special, stats

import pyvalid
from pyvalid import InputError, Perturbation
from pyvalid.engines.lanes import take
from pyvalid.engines.positions import Space
from pyvalid.models.perturbation import design
from pyvalid.models.perturbation.responses import RESPONSES, spline
from tests.doses import SIMULATION, model

COUNTS = SIMULATION.counts


def log_joint(fitted, at, gene):
    """From the equations in docs/guide/perturbation.md."""
    prior, p, beta = fitted.select(gene).priors, fitted.p, at.get("beta", 0)
    shapes = {
        "nothing": lambda: 1,
        "linear": lambda: 1 + beta * p,
        "switch": lambda: 1 + beta * special.expit(50 * (p - at["gamma"])),
        "exponential": lambda: (1 + beta) ** p,
    }
    mean = fitted.sizes * at["freq"] * np.maximum(shapes[fitted.response](), 0.1 if fitted.preset else 0)
    size = 1 / at["dispersion"]
    total = stats.nbinom.logpmf(COUNTS.matrix[[gene]].toarray()[0], size, size / (size + mean)).sum()
    total += stats.lognorm.logpdf(at["dispersion"], 0.5 if fitted.preset else 1, scale=0.5)
    if fitted.preset:
        total += stats.beta.logpdf(at["freq"], prior["freq_a"], prior["freq_b"])
        return total + stats.norm.logpdf(beta, 0, prior["beta_sd"])
    return total + stats.lognorm.logpdf(at["freq"], 2, scale=prior["freq_median"]) + stats.lognorm.logpdf(1 + beta, 1.5)


@pytest.mark.parametrize("natural", [False, True])
@pytest.mark.parametrize(("response", "preset"), [("switch", None), ("switch", "paper"), ("exponential", None)])
def test_the_program_has_the_stated_density_with_its_jacobian(response, preset, natural):
    fitted, gene = model(response, preset=preset), 27
    program = fitted.program(COUNTS).natural if natural else fitted.program(COUNTS)

    def values(position):
        space = Space(program.model, (*program.args, *take(program.independent, gene)))
        found = space.values(position)
        found = jax.numpy.array([found[name] for name in fitted.parameters])
        return found, (found, space.energy(position))

    evaluate, gaps = jax.jit(jax.jacfwd(values, has_aux=True)), []
    for position in np.random.default_rng(0).normal(0, 2, (8, len(fitted.parameters))):
        jacobian, (found, energy) = jax.tree.map(np.asarray, evaluate(position))
        at = dict(zip(fitted.parameters, found, strict=True))
        gaps.append(-energy - np.linalg.slogdet(jacobian)[1] - log_joint(fitted, at, gene))
    assert np.ptp(gaps) < 2e-3  # twice the bound on the interpolated term


def test_the_papers_priors_match_each_genes_moments():
    priors = Perturbation("linear", preset="paper").resolve(COUNTS).priors
    shares = COUNTS.matrix.toarray() / COUNTS.matrix.sum(axis=0)
    prior = stats.beta(priors["freq_a"], priors["freq_b"])
    np.testing.assert_allclose([prior.mean(), prior.var()], [shares.mean(axis=1), shares.var(axis=1)])
    np.testing.assert_allclose(priors["beta_sd"], np.maximum(np.log(5 * stats.variation(shares, axis=1) ** 2), 0.1))


def test_the_bends_are_cubic_b_splines():
    p = np.linspace(0, 1, 41)
    bases = interpolate.BSpline.design_matrix(p, [0, 0, 0, 0, 0.5, 1, 1, 1, 1], 3).toarray()
    np.testing.assert_allclose(np.log(spline(p, 1.0, 0.3, -2, 1.1)), p * np.log(2) + bases[:, 1:4] @ [0.3, -2, 1.1])


@pytest.mark.parametrize("response", RESPONSES)
def test_simulated_counts_follow_the_prediction_and_keep_the_design(response):
    fitted, rng = model(response, priors={"freq_sd": 0.1, "dispersion_sd": 0.1}), np.random.default_rng(2)
    truth = fitted.draw_prior(COUNTS, rng)
    counts, (mean, dispersion) = fitted.draw_counts(truth, COUNTS, rng), fitted.predict(truth, COUNTS)
    z = (counts.matrix.toarray() - mean) / np.sqrt(mean + dispersion * mean**2)
    assert abs(z.mean()) * np.sqrt(z.size) < stats.norm.isf(1e-3 / 2 / len(RESPONSES))  # false alarms: 0.1% in all
    assert fitted.resolve(counts).describe() == fitted.describe()
    assert Perturbation.from_description(fitted.describe()).describe() == fitted.describe()


def beside(rows):
    """The simulated genes and some more."""
    matrix = sparse.vstack([COUNTS.matrix, sparse.csr_array(np.atleast_2d(rows).astype(int))])
    return pyvalid.Counts.from_arrays(matrix, cell_table=COUNTS.cell_table)


P = design.scaled_doses(COUNTS, "dose", "log")


@pytest.mark.parametrize(
    "counts",
    [COUNTS, beside(np.zeros((100, 400))), beside(30 * COUNTS.cell_table["library"] * (1 + 3 * P))],
    ids=["plain", "mostly silent genes", "one gene has nearly all the counts"],
)
def test_estimated_libraries_do_not_rise_with_the_dose_as_totals_do(counts):
    sizes, true = Perturbation().resolve(counts).sizes, COUNTS.cell_table["library"]
    ours, totals = (stats.linregress(P, np.log(each / true)) for each in (sizes, counts.matrix.sum(0)))
    assert abs(ours.slope) < 3.3 * ours.stderr  # false alarms: 0.1%, as the cases share their noise
    assert totals.slope > 5 * totals.stderr


@pytest.mark.parametrize(
    ("kinds", "message"),
    [
        ({(30, 0): 4, (0, 0): 50}, "hold 4 genes"),
        ({(30, 0): 2, (30, 3): 2, (30, -0.8): 2, (0, 0): 50}, "2 are steady"),
        ({(1, 0): 6, (300, 3): 2, (300, -0.8): 2}, "have only [56].* counts in a cell"),
        ({(30, 0): 4, (30, 3): 16}, "the typical one rises"),
    ],
)
def test_counts_that_give_no_library_are_refused(kinds, message):
    """``kinds`` has the number of genes of each mean and beta."""
    means = np.repeat([mean * (1 + beta * P) for mean, beta in kinds], list(kinds.values()), axis=0)
    with pytest.raises(InputError, match=f"{message}.*`library`"):
        design.steady_totals(sparse.csr_array(np.random.default_rng(0).poisson(means)), P)


def test_a_trend_that_many_genes_share_is_taken_for_depth():
    matrix = sparse.csr_array(np.random.default_rng(0).poisson(30 * (1 + 3 * P), (200, 400)))
    assert np.corrcoef(design.steady_totals(matrix, P), P)[0, 1] > 0.99


def with_dose(values):
    return replace(COUNTS, cell_table=COUNTS.cell_table.assign(dose=np.resize(np.array(values, dtype=object), 400)))


def test_doses_are_scaled_to_at_most_one():
    counts = with_dose(["0", "9", "99"])
    np.testing.assert_allclose(design.scaled_doses(counts, "dose", "log")[:3], [0, 0.5, 1])
    np.testing.assert_allclose(design.scaled_doses(counts, "dose", "linear")[:3], [0, 1 / 11, 1])


@pytest.mark.parametrize(
    ("counts", "options", "message"),
    [
        (with_dose([5]), {}, "is 5 in every cell"),
        (with_dose([0]), {}, "is 0 in every cell"),
        (with_dose([1, None]), {}, "missing for 200 cells .'cell_2'"),
        (with_dose([1, np.nan]), {}, "missing for 200 cells"),
        (with_dose([1, "10 nM"]), {}, "'10 nM'"),
        (with_dose([1, np.inf]), {}, "'inf'"),
        (with_dose([1, -1]), {}, "negative"),
        (COUNTS, {"dose": "amount"}, "no column 'amount'. Their columns are 'dose', 'library'"),
        (with_dose([0, 1]), {"library": "dose"}, "not above 0"),
        (COUNTS.select(genes=np.arange(3)), {}, "`library`"),
        (COUNTS, {"response": "hill"}, "nothing, linear"),
        (COUNTS, {"response": "spline", "preset": "paper"}, "undefined"),
        (COUNTS, {"priors": {"s2_mu": 1}}, "freq_median"),
        (COUNTS, {"priors": {"effect_sd": "-1"}}, "positive"),
        (COUNTS, {"priors": {"effect_sd": [1, 2]}}, "2 values, but there are 30 genes"),
        (with_dose([1, 2]), {"preset": "paper", "library": "dose"}, "No Beta prior"),
    ],
)
def test_bad_input_is_named(counts, options, message):
    with pytest.raises(InputError, match=message):
        Perturbation(**options).resolve(counts)


def test_a_response_must_start_with_beta():
    with pytest.raises(InputError, match="must come beta"):
        pyvalid.response()(lambda p, slope: 1 + slope * p)
