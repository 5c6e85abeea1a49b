"""Each check on live output of the two R engines. The runs are too short to converge, and the checks must say so."""

import numpy as np
import pytest
from scipy import signal

import bridge
import pyvalid
from pyvalid.posterior.diagnostics import bulk_ess_and_rhat
from pyvalid.support.errors import InputError
from tests.conjugate import QUIET

pytestmark = pytest.mark.basics

SIZE = {"genes": 20, "cells": 15}
RUN = {"chains": 1, "warmup": 100, "draws": 60, "thin": 2, **QUIET}


@pytest.fixture(params=["basics", "basics-patched"])
def engine(request):
    return request.param


def test_sbc(engine):
    result = pyvalid.sbc(sims=3, engine=engine, ess_for=["theta"], most_growth=2, **SIZE, **RUN)
    assert not result.runs.failures
    assert result.simulations["iterations"].max() == 240
    assert result.ranks["delta"].values.shape == (3, 20)
    assert result.blocks.loc["phi", "reading"].startswith("ESS below")


def test_recovery(engine):
    result = pyvalid.recovery(sims=2, replicates=2, engine=engine, regression=False, **SIZE, **RUN)
    assert result.estimates.loc[("mu", "median"), "rank_correlation"] > 0.8
    assert result.verdict == "inconclusive"


def test_ppc(engine):
    fit = pyvalid.fit(pyvalid.simulate(**SIZE), engine=engine, **RUN)
    genes = pyvalid.ppc(fit, draws=50, **QUIET).table("gene")
    assert np.corrcoef(np.log(genes["mean"]), np.log(genes["mean_predicted"]))[0, 1] > 0.9


def test_sensitivity(engine):
    source = pyvalid.simulate(**SIZE, regression=False)
    result = pyvalid.sensitivity(source, vary={"s2_mu": [1e-4]}, engine=engine, regression=False, replicates=2, **RUN)
    assert result.genes.xs("mu", level="block")["sd_ratio"].max() < 0.5


def test_the_contamination_grid_needs_the_patched_sampler():
    options = {"vary": ["contamination"], "replicates": 1, **RUN}
    assert len(pyvalid.sensitivity(pyvalid.simulate(**SIZE), engine="basics-patched", **options).runs.records) == 3
    with pytest.raises(InputError, match="basics-patched"):
        pyvalid.sensitivity(pyvalid.simulate(**SIZE), engine="basics", **options)
    by_default = pyvalid.sensitivity(pyvalid.simulate(**SIZE), engine="basics", regression=False, **RUN)
    assert "reweighted" in by_default.methods.values()
    assert "the prior on s" in [question.topic for question in by_default.questions]


def test_stock_basics_refuses_the_papers_whole_data_sets():
    with pytest.raises(InputError, match=r"3 of 3 fits failed.*refuses cells"):
        pyvalid.sbc(sims=3, engine="basics", preset="paper", **RUN)


def test_our_ess_is_close_to_the_autoregressive_estimate_that_the_paper_uses():
    """coda, which BASiCS needs, has the same estimator as LaplacesDemon. The true ESS here is at the rule: 53."""
    chains = signal.lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=(1100, 200)), axis=0)[100:]
    ratio = bulk_ess_and_rhat(chains[None])[0] / bridge.call("function(x) unname(coda::effectiveSize(x))", x=chains)
    print(np.quantile(ratio, [0.05, 0.5, 0.95]))
    assert np.median(ratio) == pytest.approx(1, abs=0.1)


WRAPPER = """sample_chain <- function(..., PriorParam) {
  PriorParam$s2.mu <- PriorParam$s2.mu * %s
  BASiCS::BASiCS_MCMC(..., PriorParam = PriorParam)
}
"""


def test_a_users_r_file_runs_in_both_checks_and_an_edit_stops_a_checkpoint(tmp_path):
    (file := tmp_path / "mine.R").write_text(WRAPPER % 1)
    options = {"sims": 1, "engine": file, "regression": False, **SIZE, **RUN}
    result = pyvalid.sbc(most_growth=1, checkpoint=tmp_path / "saved", **options)
    assert (result.engine, result.ranks["mu"].values.shape) == ("mine.R", (1, 20))
    assert pyvalid.recovery(replicates=1, **options).estimates.loc[("mu", "median"), "rank_correlation"] > 0.8
    file.write_text(WRAPPER % 0.1)
    with pytest.raises(InputError, match="engine_code has changed"):
        pyvalid.sbc(most_growth=1, checkpoint=tmp_path / "saved", **options)


@pytest.mark.parametrize(("spikes", "shape"), [(10, [40, 15]), (0, [20, 30])])
def test_posterior_sbc(spikes, shape):
    data = pyvalid.simulate(spikes=spikes, regression=False, priors={"mu_mu": 4}, **SIZE)
    fit = pyvalid.fit(data, regression=False, chains=1, draws=100, progress=False)
    result = pyvalid.sbc(posterior=fit, sims=1, engine="basics", most_growth=1, **RUN)
    assert result.simulations[["genes", "cells"]].to_numpy().tolist() == [shape]
    assert result.parameters.loc["mu", "z_mean"].abs().median() < 2
