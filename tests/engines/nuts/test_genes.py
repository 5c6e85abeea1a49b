"""NUTS and the evidence for independent genes, against quadrature and by calibration."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

import pyvalid
from pyvalid import Settings
from pyvalid.engines.evidence import log_evidence
from pyvalid.posterior.convergence import Convergence
from pyvalid.posterior.diagnostics import effective_size, split_chains
from tests.doses import SIMULATION, fitted, model

COUNTS = SIMULATION.counts


@pytest.fixture(scope="module")
def quadrature():
    """The first gene's posterior on a grid of gamma and log(1 + beta), and its log Bayes factor.

    It has no response, so gamma has many modes and beta is a funnel.
    """
    switch, counts, size = model("switch"), COUNTS.matrix[[0]].toarray()[0], 1 / SIMULATION.truth["dispersion"].iloc[0]
    gamma, effect, level = (np.arange(100) + 0.5) / 100, np.linspace(-2.5, 2.5, 101), np.linspace(-0.2, 0.2, 13)

    def log_mass(deviation):
        shift = level - np.log(deviation).mean(axis=-1, keepdims=True)
        mean = switch.priors["freq_median"][0] * np.exp(shift)[..., None] * (switch.sizes * deviation)[..., None, :]
        return (counts * np.log(mean) - (counts + size) * np.log(size + mean)).sum(-1) + stats.norm.logpdf(shift, 0, 2)

    grid = np.array([log_mass(1 + np.outer(np.expm1(effect), special.expit(50 * (switch.p - at)))) for at in gamma])
    grid += stats.norm.logpdf(effect, 0, 1.5)[:, None] + np.log(0.01 * 0.05)
    factor = special.logsumexp(grid) - special.logsumexp(log_mass(np.ones(400)))
    return gamma, effect, special.softmax(grid).sum(axis=2), factor


@pytest.fixture(scope="module")
def switch():
    known = model("switch", priors={"dispersion_median": SIMULATION.truth["dispersion"], "dispersion_sd": 1e-3})
    genes = np.array([0, 20, 21, 25])
    return pyvalid.fit(
        COUNTS.select(genes=genes), model=known.select(genes), engine="nuts", min_ess=1500, progress=False
    )


def test_nuts_weighs_the_modes_of_a_switch_as_quadrature_does(switch, quadrature):
    gamma, effect, mass, _ = quadrature
    drawn_gamma, drawn_effect = switch.flat("gamma")[:, :, :1], np.log1p(switch.flat("beta")[:, :, :1])
    cases = [(drawn_gamma < edge, mass[gamma < edge].sum()) for edge in (0.1, 0.3, 0.5, 0.7, 0.9)]
    cases += [(drawn_effect**power, mass.sum(axis=0) @ effect**power) for power in (1, 2)]
    for draws, exact in cases:
        series = split_chains(draws.astype(float))
        z = (series.mean() - exact) / series.std() * np.sqrt(effective_size(series))
        assert abs(z) < stats.norm.isf(1e-3 / 2 / len(cases))  # false alarms: 0.1% in all
    assert switch.converged


def test_the_bayes_factor_is_that_of_quadrature(switch, quadrature):
    flat = pyvalid.fit(switch.counts, model=replace(switch.model, response="nothing"), engine="vi", progress=False)
    (above, error), (below, other) = (log_evidence(fit, Settings()) for fit in (switch, flat))
    assert error[0] < 0.2
    assert abs(above[0] - below[0] - quadrature[3]) < 3.3 * np.hypot(error[0], other[0])  # false alarms: 0.1%


def test_only_the_genes_that_need_it_run_longer(monkeypatch):
    def run(*looks):
        """Each look at the diagnostics finds the next of these sets of genes short."""
        short = iter(looks)
        monkeypatch.setattr(Convergence, "unconverged_genes", lambda *_: np.isin(genes, next(short, [])))
        return pyvalid.fit(COUNTS, model=model("linear"), engine="nuts", min_ess=50, no_filter=True, progress=False)

    genes = np.arange(len(COUNTS.genes))
    plain, longer = run(), run([0, 2], [2])
    assert longer.run.details["gene_thin"] == [3, 1, 9] + [1] * (len(genes) - 3)
    redrawn = (plain.flat("beta") != longer.flat("beta")).any(axis=(0, 1))
    assert np.flatnonzero(redrawn).tolist() == [0, 2]


@pytest.mark.long
def test_a_gene_that_diverges_is_drawn_again_with_shorter_steps_or_else_has_not_converged():
    once, patient = fitted("switch", "nuts", draws=100, min_ess=20), fitted("switch", "nuts", min_ess=20)
    diverged = np.array(once.run.details["gene_divergences"]) > 0
    assert diverged.any() and once.convergence.unconverged("beta")[diverged].all() and not once.converged
    assert patient.convergence.divergences < once.convergence.divergences / 4


def test_draws_do_not_depend_on_the_threads_and_a_fit_survives_its_file(tmp_path):
    one, two = fitted("linear", "nuts", draws=60, jobs=1), fitted("linear", "nuts", draws=60, jobs=2)
    loaded = pyvalid.load_fit(two.save(tmp_path / "fit.nc"))
    assert loaded.draws.equals(one.draws)
    assert loaded.model.describe() == one.model.describe()
    assert loaded.draws.sizes == {"chain": 4, "draw": 60, "gene": 30}


@pytest.mark.long
@pytest.mark.parametrize("response", ["nothing", "linear", "switch", "exponential", "spline"])
def test_nuts_passes_sbc_under_fixed_priors(response):
    fixed = pyvalid.Perturbation(response, library="library", priors={"freq_median": 0.03, "freq_sd": 0.5})
    like = pyvalid.simulate_doses(genes=16, cells=100).counts
    result = pyvalid.sbc(model=fixed, like=like, engine="nuts", sims=100, false_alarm=1e-3, jobs=1, progress=False)
    assert result.verdict == "pass", result.blocks
