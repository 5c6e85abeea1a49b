"""Cross-checks here have a false-alarm rate of 0.1% each."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import bridge
import pyvalid
from pyvalid import Settings
from pyvalid.checks.validate.comparisons import recorded_example
from pyvalid.engines.fitting import find_engine
from pyvalid.engines.r import patched as basics_patched

RECORDED = Path(__file__).parents[2] / "recorded"
RUN = Settings(chains=1, warmup=1_000, draws=3_000, thin=4)


def against_gibbs(fit):
    return pyvalid.crosscheck(
        fit, find_engine("gibbs")(fit.model, fit.counts, Settings(min_ess=1_000)), false_alarm=1e-3
    )


def test_the_recorded_mixture_chain_agrees_with_gibbs():
    assert against_gibbs(pyvalid.load_fit(RECORDED / "patched_half.nc")).verdict == "pass"


@pytest.mark.basics
@pytest.mark.parametrize(
    "variant",
    [
        {"regression": False, "contamination": 0.5},
        {},
        {"spikes": 0, "regression": False},
        pytest.param({"spikes": 0}, marks=pytest.mark.long),
        pytest.param({"regression": False}, marks=pytest.mark.long),
        pytest.param({"regression": False, "contamination": 1.0}, marks=pytest.mark.long),
    ],
    ids=str,
)
def test_it_agrees_with_gibbs(variant):
    simulation = pyvalid.simulate(genes=40, cells=24, batches=2, **variant)
    assert against_gibbs(basics_patched.sample(simulation.model, simulation.counts, RUN)).verdict == "pass"


@pytest.mark.basics
@pytest.mark.long
def test_it_agrees_with_gibbs_where_cells_are_empty():
    simulation = pyvalid.simulate(genes=40, cells=24, regression=False)
    matrix, spike_counts = simulation.counts.matrix.toarray(), simulation.counts.spike_counts.copy()
    matrix[:, :2] = spike_counts[:, 1:3] = 0
    counts = replace(simulation.counts, matrix=sparse.csr_array(matrix), spike_counts=spike_counts)
    assert against_gibbs(basics_patched.sample(simulation.model, counts, replace(RUN, thin=20))).verdict == "pass"


@pytest.mark.basics
@pytest.mark.long
def test_it_agrees_with_stock_basics_at_contamination_0():
    stock = recorded_example()
    fit = basics_patched.sample(stock.model, stock.counts, Settings(warmup=4_000, draws=2_000, thin=20))
    assert pyvalid.crosscheck(fit, stock, false_alarm=1e-3).verdict == "pass"


@pytest.mark.basics
def test_the_two_ends_of_the_mixture_differ_in_delta():
    simulation = pyvalid.simulate(genes=40, cells=24, regression=False)
    lognormal, gamma = (
        basics_patched.sample(replace(simulation.model, contamination=end), simulation.counts, replace(RUN, draws=500))
        for end in (0.0, 1.0)
    )
    assert "delta" in pyvalid.crosscheck(lognormal, replace(gamma, model=lognormal.model)).with_verdict("fail")


@pytest.mark.basics
def test_whole_data_sets_from_the_papers_prior_are_accepted():
    simulations = [pyvalid.simulate(preset="paper", regression=False, contamination=0.5, seed=n) for n in range(5)]
    assert not all(simulation.counts.matrix.sum(axis=0).all() for simulation in simulations)
    for simulation in simulations:
        fit = basics_patched.sample(simulation.model, simulation.counts, replace(RUN, warmup=100, draws=25))
        assert all(np.isfinite(np.log(block)).all() for block in fit.draws.values())


@pytest.mark.basics
@pytest.mark.parametrize(
    ("change", "message"),
    [("function(mu0, extra) 0", r"step \.muUpdate takes \(mu0, extra\)"), ("NULL", r"step \.muUpdate is missing")],
)
def test_an_unknown_step_is_refused(change, message):
    changed = f"""function() {{
        namespace <- list2env(basics_steps())
        namespace$.muUpdate <- {change}
        basics_steps(namespace = namespace)
    }}"""
    with pytest.raises(bridge.RError, match=f"not a version that this code knows.*{message}"):
        bridge.call(changed)


@pytest.mark.basics
def test_it_runs_on_a_single_cell_experiment_with_basics_own_defaults():
    found = bridge.call(
        """function(genes) {
            set.seed(1)
            data <- BASiCS::BASiCS_MockSCE()
            rownames(data)[seq_along(genes)] <- genes
            SingleCellExperiment::counts(data)[, 1] <- 0L
            run <- function(...) BASiCS_MCMC_patched(data, N = 120, Thin = 1, Burn = 100, PrintProgress = FALSE, ...)
            chain <- run(Regression = TRUE)
            list(
                genes = colnames(chain@parameters$epsilon),
                variable = nrow(BASiCS::BASiCS_DetectHVG(chain, PercentileThreshold = 0.9)@Table) > 0,
                mixed = dim(run(Regression = FALSE, Contamination = 0.3, TradePhi = FALSE)@parameters$delta),
                without = names(run(Regression = FALSE, WithSpikes = FALSE)@parameters),
                refused = tryCatch(run(Regression = TRUE, Contamination = 0.3), error = conditionMessage)
            )
        }""",
        genes=['`a` "b"', "Größe"],
    )
    assert found["genes"][:2] == ['`a` "b"', "Größe"]
    assert found["variable"] == 1
    assert found["mixed"].tolist() == [20, len(found["genes"])]
    assert set(found["without"]) == {"mu", "delta", "nu", "s", "theta"}
    assert found["refused"] == ["Contamination needs Regression = FALSE"]
