from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import bridge
import pyvalid
from pyvalid import Counts, InputError
from pyvalid.cli import main

RECORDED = Path(__file__).parents[2] / "recorded"
CHAIN = RECORDED / "chain.rds"
AWKWARD = ['say "hi"', "it's", "`tick`", "two words", "Größe-β", "基因", "back\\slash", "NA", "x_Batch2"]


@pytest.fixture(scope="module")
def counts():
    """The counts behind chain.rds."""
    return pyvalid.load_fit(RECORDED / "regression.nc").counts


def renamed(fit):
    genes, cells = ([*AWKWARD, *names[len(AWKWARD) :]] for names in (fit.counts.genes, fit.counts.cells))
    counts = Counts.from_arrays(
        fit.counts.matrix,
        genes=genes,
        cells=cells,
        batch=np.array(["plate (1", "plate (10"])[fit.counts.batch_codes],
        spike_counts=fit.counts.spike_counts,
        molecules=fit.counts.molecules,
    )
    halves = {name: block.values.reshape(2, -1, *block.shape[2:]) for name, block in fit.draws.items()}
    return pyvalid.Fit.from_arrays(halves, fit.model, counts, fit.run)


@pytest.mark.basics
@pytest.mark.parametrize("name", ["regression", "no_spikes", "no_spikes_regression", "patched_half"])
def test_a_round_trip_keeps_draws_names_and_priors(name, tmp_path):
    fit = renamed(pyvalid.load_fit(RECORDED / f"{name}.nc"))
    pyvalid.convert(fit, tmp_path / "a 'b'.rds")
    shuffled = fit.counts.select(genes=np.arange(len(fit.counts.genes))[::-1], cells=np.arange(24)[::-1])
    back = pyvalid.convert(tmp_path / "a 'b'.rds", counts=replace(shuffled, batch=np.full(24, "all")))
    assert back.draws.equals(fit.draws)
    assert back.counts.difference(fit.counts) is None
    assert back.model.describe() == fit.model.describe()
    assert back.run.engine == fit.run.engine


@pytest.mark.basics
@pytest.mark.parametrize("name", ["regression", "no_spikes"])
def test_basics_own_analyses_run_on_converted_fits_of_different_lengths(name, tmp_path):
    short = renamed(pyvalid.load_fit(RECORDED / f"{name}.nc"))
    doubled = {key: np.repeat(block.values, 2, axis=1) for key, block in short.draws.items()}
    for label, fit in {"a": short, "b": pyvalid.Fit.from_arrays(doubled, short.model, short.counts, short.run)}.items():
        assert "200 of the fit's" in pyvalid.convert(fit, tmp_path / f"{label}.rds", draws=200).run.notes[-1]
    found = bridge.call(
        """function(a, b) {
            a <- readRDS(a)
            shares <- BASiCS::BASiCS_VarianceDecomp(a, Plot = FALSE)
            tests <- BASiCS::BASiCS_TestDE(a, readRDS(b), Plot = FALSE, PlotOffset = FALSE)@Results$Mean@Table
            variable <- if (is.null(a@parameters$beta)) list(VarThreshold = 0.5) else list(PercentileThreshold = 0.9)
            list(
                tested = tests$GeneName, change = tests$MeanLog2FC, shares = shares$BioVarBatch2,
                variable = do.call(BASiCS::BASiCS_DetectHVG, c(a, variable))@Table$GeneName
            )
        }""",
        a=str(tmp_path / "a.rds"),
        b=str(tmp_path / "b.rds"),
    )
    assert set(found["tested"]) == set(found["variable"]) == set(short.counts.genes)
    assert np.abs(found["change"]).max() < 0.01
    assert np.nanmin(found["shares"]) > 0


@pytest.mark.basics
def test_a_users_chain_can_be_audited_from_the_command_line(counts, tmp_path):
    pyvalid.simulate(genes=40, cells=24, batches=2).save(data := tmp_path / "counts.h5ad")
    out, exact = tmp_path / "chain.nc", tmp_path / "exact.nc"
    result = CliRunner().invoke(main, ["convert", *map(str, [CHAIN, out, "--counts", data, "--refit", exact])])
    assert result.exit_code == 0, result.output
    assert "BASiCS's defaults are assumed" in result.output
    fit = pyvalid.load_fit(out)
    assert fit.counts.difference(counts) is None
    assert fit.model.describe() == pyvalid.load_fit(exact).model.describe()
    assert pyvalid.summary(fit).page().sections
    # pyvalid's own empirical-Bayes means are not BASiCS's, and that must not stop a comparison.
    own = replace(pyvalid.load_fit(exact), model=pyvalid.Basics().resolve(counts))
    assert fit.model.priors.b_s == 1
    assert not np.allclose(own.model.priors.mu_mu, fit.model.priors.mu_mu)
    assert pyvalid.crosscheck(fit, own).blocks.equals(pyvalid.crosscheck(fit, exact).blocks)


@pytest.mark.basics
def test_the_assumed_prior_is_the_one_that_basics_used(counts):
    theirs = bridge.call(
        """function(counts, spikes, molecules) {
            table <- data.frame(name = paste0("spike", seq_along(molecules)), molecules)
            data <- as_experiment(counts, rep(1, ncol(counts)), NULL)
            spikes <- SingleCellExperiment::SingleCellExperiment(list(spikes), rowData = table)
            SingleCellExperiment::altExp(data) <- spikes
            prior <- BASiCS::BASiCS_PriorParam(data, PriorMu = "EmpiricalBayes")
            settings <- BASiCS:::.BASiCS_MCMC_GlobalParams(data)
            BASiCS:::.BASiCS_MCMC_ExtraArgs(data, 2, settings, TRUE, TRUE, PriorParam = prior)$PriorParam$mu.mu
        }""",
        counts=counts.matrix.toarray(),
        spikes=counts.spike_counts,
        molecules=counts.molecules.to_numpy(),
    )
    np.testing.assert_allclose(pyvalid.convert(CHAIN, counts=counts).model.priors.mu_mu, theirs)


def test_priors_override_the_defaults(counts):
    fit = pyvalid.convert(CHAIN, counts=counts, priors={"mu_mu": 0, "a_s": 3})
    assert (fit.model.priors.mu_mu, fit.model.priors.a_s, fit.model.priors.b_s) == (0, 3, 1)
    assert "apart from mu_mu, a_s" in fit.run.notes[0]
    assert fit.draws["epsilon"].shape == (1, 100, len(counts.genes))


def test_counts_that_are_not_the_chains_are_named(counts):
    def convert(other):
        return pyvalid.convert(CHAIN, counts=other, priors={"mu_mu": 0})

    for message, other in {
        "lack 40 of the chain's 40 genes": replace(counts, genes=pd.Index([f"g{n}" for n in range(40)])),
        "lack 24 of the chain's 24 cells": replace(counts, cells=pd.Index([f"c{n}" for n in range(24)])),
        "the counts have none": counts.without_spikes(),
        "batches are not the chain's": replace(counts, batch=np.array(["1", "2"] * 12)),
    }.items():
        with pytest.raises(InputError, match=message):
            convert(other)
    assert "The spike-ins have 0.1 times" in convert(replace(counts, molecules=10 * counts.molecules)).run.notes[-1]


@pytest.mark.rpy2
def test_files_that_are_not_chains_are_refused(counts, tmp_path):
    bridge.call("saveRDS", object={"mu": 1}, file=str(tmp_path / "list.rds"))
    (tmp_path / "cut.rds").write_bytes(CHAIN.read_bytes()[:2_000])
    for name, message in {"list": "not a BASiCS_Chain", "cut": "Cannot read", "absent": "does not exist"}.items():
        with pytest.raises(InputError, match=message):
            pyvalid.convert(tmp_path / f"{name}.rds", tmp_path / "out.nc", counts=counts)
    assert not (tmp_path / "out.nc").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([CHAIN, "out.nc", "--layer", "raw"], "--layer says how to read --counts"),
        ([CHAIN, "out.nc", "--name", "mu=m"], "--name is only for draws from ArviZ"),
        ([CHAIN, "out.rds"], "written as a fit"),
        ([RECORDED / "no_spikes.nc", "b.nc"], "must end in .rds"),
        ([RECORDED / "no_spikes.nc", CHAIN], "already exists"),
        ([RECORDED / "no_spikes.nc", "out.rds", "--prior", "a_s=2"], "only for reading"),
        ([RECORDED / "no_spikes.nc", "out.rds", "--draws", "2"], "at least 4"),
    ],
)
def test_bad_requests_exit_with_status_2(arguments, message):
    result = CliRunner().invoke(main, ["convert", *map(str, arguments)])
    assert result.exit_code == 2
    assert message in result.output


def test_the_output_never_replaces_the_counts(tmp_path):
    data = pyvalid.simulate(genes=40, cells=24, batches=2).save(tmp_path / "counts.h5ad")
    before = data.read_bytes()
    for outputs in ([data], [tmp_path / "out.nc", "--refit", data]):
        result = CliRunner().invoke(main, ["convert", *map(str, [CHAIN, *outputs, "--counts", data, "--force"])])
        assert (result.exit_code, data.read_bytes()) == (2, before)


@pytest.mark.basics
def test_a_chain_that_r_cut_short_does_not_replace_the_earlier_one(tmp_path, monkeypatch):
    """saveRDS() says nothing if the disk fills during its last block."""
    call, out = bridge.call, tmp_path / "chain.rds"

    def on_a_full_disk(function, **arguments):
        call(function, **arguments)
        draft = Path(arguments["path"])
        draft.write_bytes(draft.read_bytes()[:-100])

    out.write_text("earlier")
    monkeypatch.setattr(bridge, "call", on_a_full_disk)
    with pytest.raises(InputError, match="disk may be full"):
        pyvalid.convert(RECORDED / "regression.nc", out, force=True)
    assert out.read_text() == "earlier"
