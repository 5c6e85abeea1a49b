"""Reweighting one fit gives what refits give, and gives way to them where it cannot."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy import special, stats

import pyvalid
from pyvalid.models.simulation import Simulation
from tests.conjugate import QUIET, GammaPoisson, design, exact


@dataclass(frozen=True)
class Reweighted(GammaPoisson):
    def reweighting(self, other, draws, counts):
        mu = draws["mu"]
        return lambda genes: ((other.shape - self.shape) * np.log(mu[:, genes]), {"mu": mu[:, genes]})


@pytest.fixture(scope="module")
def data():
    return Simulation.draw(GammaPoisson(), design(), np.random.default_rng(0))


def with_shape(data, shape, kind=Reweighted, **options):
    options = {"engine": exact, "draws": 1000, "reweight": True, **QUIET} | options
    return pyvalid.sensitivity(data, model=kind(), alternatives={"other": kind(shape)}, **options)


def test_reweighted_shifts_are_the_exact_ones_within_their_stated_errors(data):
    result, totals = with_shape(data, 8), data.counts.matrix.sum(axis=1)
    assert not result.runs.records
    assert result.comparisons["method"].tolist() == ["reweighted"]
    found = result.genes.xs("mu", level="block").loc[data.counts.genes]
    expected = (special.digamma(8 + totals) - special.digamma(4 + totals)) / np.sqrt(special.polygamma(1, 4 + totals))
    squares = (((found["shift"] - expected) / found["error"]) ** 2).sum()
    assert stats.chi2.sf(squares, len(totals)) > 1e-3
    assert found["error"].mean() < 1 / np.sqrt(1000)  # Two fits of as many draws would have 1.4 times this.
    assert result.verdict == "fail"


@pytest.mark.parametrize(("shape", "kind"), [(40, Reweighted), (8, GammaPoisson)], ids=["heavy weights", "no weights"])
def test_one_refit_stands_in_where_reweighting_cannot(data, shape, kind):
    result = with_shape(data, shape, kind)
    assert result.comparisons["method"].tolist() == ["refitted"]
    assert len(result.runs.records) == 1


@pytest.fixture(scope="module")
def plate():
    return pyvalid.fit(pyvalid.simulate(), chains=2, draws=500, no_filter=True, **QUIET)


@pytest.fixture(scope="module")
def droplets():
    return pyvalid.fit(pyvalid.simulate(spikes=0), chains=2, draws=500, no_filter=True, **QUIET)


@pytest.mark.parametrize(
    ("name", "priors"), [("plate", {"s2_mu": 0.3, "eta": 3}), ("droplets", {"s2_mu": 0.3, "k": 6, "b_sigma2": 0.5})]
)
def test_reweighting_basics_gives_the_shifts_of_a_refit(request, name, priors):
    fit = request.getfixturevalue(name)
    others = {"other": fit.model.with_priors(priors)}
    quick = pyvalid.sensitivity(fit, alternatives=others, reweight=True, **QUIET)
    slow = pyvalid.sensitivity(fit, alternatives=others, replicates=2, chains=2, draws=500, **QUIET)
    assert set(quick.methods.values()) == {"reweighted"}
    assert quick.blocks["distance"].max() > 0.12
    for key, ours in quick.shifts.items():
        theirs = slow.shifts[key]
        excess = (ours["shift"] - theirs["shift"]) ** 2 - ours["error"] ** 2 - theirs["error"] ** 2
        assert excess.mean() < 0.06**2


def test_the_default_priors_can_fail_and_the_headline_names_only_the_one_that_did(plate, tmp_path):
    result = pyvalid.sensitivity(plate.save(tmp_path / "fit.nc"), **QUIET)
    row = result.blocks.loc["mu"]
    assert (result.verdict, row["question"]) == ("fail", "the centre of mu's prior")
    assert f"the centre of mu's prior ({row['prior']}) moves mu by {row['distance']:.2f}" in result.headline
    assert "changing eta" not in result.headline.lower()
    own = pyvalid.variable(plate, rule="basics").genes["call"]
    assert len(result.calls) > 0
    assert (result.calls["baseline_call"] == own[result.calls.index]).all()
    assert (result.calls["baseline_call"] != result.calls["call"]).all()


def test_one_gene_that_its_prior_takes_beyond_its_draws_is_refitted(plate):
    """Weights could move it no further than its largest draw, and the other 99 genes would then hide it."""
    centres = np.array(plate.model.priors.mu_mu)
    centres[centres.argmin()] += 12
    other = {"other": plate.model.with_priors({"mu_mu": centres})}
    result = pyvalid.sensitivity(plate, alternatives=other, reweight=True, **QUIET)
    assert (set(result.methods.values()), result.verdict) == ({"refitted"}, "fail")


def test_informative_counts_pass_with_no_refit(droplets):
    result = pyvalid.sensitivity(droplets, vary={"s2_mu": [2], "eta": [10]}, reweight=True, **QUIET)
    assert (result.verdict, len(result.runs.records)) == ("pass", 0)
    assert result.pooled(droplets.model, "sigma2").interval[0] == pytest.approx(np.median(droplets.flat("sigma2")))


def test_a_refit_is_not_compared_with_another_engines_faults(plate):
    """The doctored fit would seem to move under any prior."""
    draws = plate.draws.assign(delta=3 * plate.draws["delta"])
    doctored = replace(plate, draws=draws, run=replace(plate.run, engine="elsewhere"))
    result = pyvalid.sensitivity(doctored, vary={"a_theta": [1.1]}, reweight=True, **QUIET)
    assert (len(result.runs.records), result.blocks.loc["delta", "verdict"]) == (2, "pass")
