"""``ppc`` fails each fault that its advice names, in real fits of BASiCS with its default priors."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import pyvalid
from pyvalid.models import negative_binomial
from tests.conjugate import QUIET


def redrawn(simulation, factors, rng, **columns):
    mean, delta = simulation.model.predict(simulation.truth, simulation.counts)
    matrix = sparse.csr_array(negative_binomial.draw(mean * factors, delta, rng))
    return replace(simulation.counts, matrix=matrix, cell_table=pd.DataFrame(columns, index=simulation.counts.cells))


def cell_types(simulation, rng):
    """The first 30% of the genes are four-fold apart in two types of cell, half of them each way."""
    genes, cells = (np.arange(size) for size in simulation.counts.matrix.shape)
    factors = 2.0 ** np.outer((genes < 0.3 * len(genes)) * (-1) ** genes, (-1) ** cells)
    return redrawn(simulation, factors, rng, **{"cell type": cells % 2, "well": cells % 5})


def batch_means(simulation, rng):
    """Each gene's log mean has an sd of 0.4 between batches."""
    counts = simulation.counts
    factors = rng.lognormal(0, 0.4, (len(counts.genes), len(counts.batches)))[:, counts.batch_codes]
    return redrawn(simulation, factors, rng, plate=counts.batch)


def noisy_spikes(simulation, rng):
    """The spike-ins have a squared coefficient of variation of 2 beyond counting noise."""
    mean = np.outer(simulation.counts.molecules, simulation.truth["nu"])
    return replace(simulation.counts, spike_counts=negative_binomial.draw(mean, np.array(2.0), rng))


FAULTS = {"gene_dependence": cell_types, "gene_batch": batch_means, "spike_scatter": noisy_spikes}


def checked(fault=None, seed=0, *, regression=True, **design):
    """The flat trend puts delta near 1. With the simulator's own, it can be 4, and 50 cells then show no fault."""
    design = {"batches": 2, "priors": {"s2_beta": 0.001} if regression else {}} | design
    simulation = pyvalid.simulate(seed=seed, regression=regression, **design)
    counts = fault(simulation, np.random.default_rng(seed)) if fault else simulation.counts
    return fitted_and_checked(counts, seed, regression)


def fitted_and_checked(counts, seed=0, regression=True):
    fit = pyvalid.fit(counts, regression=regression, chains=2, draws=400, seed=seed, no_filter=True, **QUIET)
    return pyvalid.ppc(fit, seed=seed, draws=100, **QUIET)


def test_data_from_the_model_pass_every_statistic():
    result = checked()
    assert result.verdict == "pass"
    assert {*FAULTS, "spike_mean"} < set(result.blocks.index)
    assert "calls" not in result.tables


def test_two_cell_types_fail_with_their_column_their_genes_and_the_next_command(tmp_path):
    """delta is about 0.2, so that the types make some genes highly variable, and 50 cells would barely show that."""
    priors = {"a_delta": 4, "b_delta": 20}
    simulation = pyvalid.simulate(cells=150, batches=2, regression=False, contamination=1, priors=priors)
    result = fitted_and_checked(cell_types(simulation, np.random.default_rng(0)))
    assert result.blocks.loc["gene_dependence", "verdict"] == "fail"
    assert "genes vary together" in result.headline
    assert result.advice.endswith("pyvalid variable COUNTS --by 'cell type'")
    follows = result.table("gene")["pattern"].to_numpy()
    assert follows[:30].mean() > 0.5 > 0.1 > follows[30:].mean()
    cells = result.table("cell")["pattern"]
    assert abs(np.corrcoef(cells, np.arange(len(cells)) % 2)[0, 1]) > 0.9
    calls = pyvalid.variable(result.fit).genes["call"]
    assert result.calls["call"].equals(calls[result.calls.index])
    touched = result.calls.index[result.calls["faults"].str.contains("pattern")]
    assert set(touched) == set(result.calls.index) & set(result.fit.counts.genes[follows]) != set()
    assert f"{result.calls['touched'].sum()} of the {len(result.calls)} variable-gene calls" in result.headline
    written = {file.stem for file in result.save(tmp_path / "out").parent.glob("*.csv")}
    assert written == set(result.tables)


def test_gene_means_that_differ_by_batch_fail():
    result = checked(batch_means)
    assert result.blocks.loc["gene_batch", "verdict"] == "fail"
    assert "--subject plate" in " ".join(part for part in result.section().parts if isinstance(part, str))


def test_noisy_spike_ins_fail_and_leave_the_genes_alone():
    result = checked(noisy_spikes)
    row = result.blocks.loc["spike_scatter"]
    assert (row["verdict"], row["reading"]) == ("fail", "higher than predicted")
    assert row["fold"] > 3
    assert result.blocks.loc["gene_dependence", "verdict"] == "pass"
    assert "--no-spikes" in result.advice


def test_counts_too_noisy_to_show_their_cell_types_do_not_pass():
    """delta is about 4."""
    result = checked(cell_types, seed=4, priors={})
    assert result.verdict == result.blocks.loc["gene_dependence", "verdict"] == "inconclusive"
    assert "two cell types with 30% of the genes 4-fold apart" in result.headline


@pytest.mark.long
@pytest.mark.parametrize("statistic", ["gene_dependence", "gene_batch"])
def test_a_fault_seldom_passes_whatever_the_dispersion(statistic):
    found = [checked(FAULTS[statistic], seed, priors={}).blocks.loc[statistic, "verdict"] for seed in range(21, 41)]
    print(statistic, Counter(found))
    assert found.count("pass") <= 4


@pytest.mark.long
@pytest.mark.parametrize("statistic", FAULTS)
def test_power(statistic):
    verdicts = [checked(FAULTS[statistic], seed).blocks.loc[statistic, "verdict"] for seed in range(1, 21)]
    print(statistic, Counter(verdicts))
    assert verdicts.count("fail") >= 18


@pytest.mark.long
@pytest.mark.parametrize(
    "design",
    [{"priors": {}}, {"regression": False}, {"spikes": 0, "cells": 200, "batches": 4, "priors": {"mu_mu": -0.5}}],
    ids=["plate", "no regression", "droplets"],
)
def test_false_alarms_on_basics(design):
    results = (checked(None, seed, **design) for seed in range(101, 161))
    found = [(result.verdict, *result.with_verdict("fail")) for result in results]
    print(design, Counter(found))
    assert sum(each[0] == "fail" for each in found) <= stats.binom.isf(1e-3, len(found), 0.01)
