"""Chains as they are published: in an .rda, without all their counts, or with only some of their cells or genes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import bridge
import pyvalid
from pyvalid import InputError
from pyvalid.cli import main
from pyvalid.engines.convert.from_r import chain_as_fit
from pyvalid.engines.convert.saved_chain import SavedChain
from pyvalid.posterior.excerpts import excerpt_of, has_counts

RECORDED = Path(__file__).parents[2] / "recorded"
CHAIN = RECORDED / "chain.rds"
NO_R = {"priors": {"mu_mu": 2.5}}
EVERY = slice(None)


@pytest.fixture(scope="module")
def stock():
    """A longer chain from BASiCS, on the counts behind chain.rds."""
    return pyvalid.load_fit(RECORDED / "regression.nc")


def excerpt(fit, *, genes=EVERY, cells=EVERY, rescale=False):
    """What subset() in R leaves of a recorded chain. BASiCS's own excerpts have phi rescaled too."""
    kept = fit.draws.isel(chain=0, gene=genes, cell=cells).astype(float)
    draws = {name: block.values.reshape(len(block), -1) for name, block in kept.items()}
    if rescale:
        draws["phi"] = draws["phi"] / draws["phi"].mean(axis=1, keepdims=True)
    return SavedChain(draws, list(kept["gene"].values), list(kept["cell"].values), fit.counts.batch[cells], False, None)


@pytest.mark.parametrize("lacking", [3, 40])
def test_every_draw_is_kept_whatever_counts_are_lacking(stock, lacking, tmp_path):
    counts = stock.counts.select(genes=np.arange(40)[lacking:]) if lacking < 40 else None
    pyvalid.convert(CHAIN, tmp_path / "fit.nc", counts=counts)
    fit, whole = pyvalid.load_fit(tmp_path / "fit.nc"), pyvalid.convert(CHAIN, counts=stock.counts, **NO_R)
    assert fit.draws.equals(whole.draws)
    assert (has_counts(fit), excerpt_of(fit)) == (False, None)
    assert ("no counts for 3 of its 40 genes" if counts else "with no counts") in str(fit)

    pyvalid.summary(fit).save(tmp_path / "summary")
    variable = pyvalid.variable(fit, min_ess=10)
    by_draws = pyvalid.variable(whole, rule="basics", min_ess=10)
    variable.save(tmp_path / "variable")
    pd.testing.assert_series_equal(variable.genes["prob_high"], by_draws.genes["prob_high"])
    exact = replace(stock, model=pyvalid.Basics().resolve(stock.counts))
    check = pyvalid.crosscheck(fit, exact)
    check.save(tmp_path / "crosscheck")
    assert len(check.parameters["mu"]) == 40

    for needs_counts in [pyvalid.audit] if counts else [pyvalid.audit, pyvalid.ppc, pyvalid.denoise]:
        with pytest.raises(InputError, match="needs the counts.*--counts"):
            needs_counts(fit)
    if counts:
        assert len(pyvalid.denoise(fit).counts) == 37


@pytest.mark.parametrize("with_counts", [True, False])
@pytest.mark.parametrize(
    ("name", "kept", "found"),
    [
        ("regression", {}, None),
        ("no_spikes", {}, None),
        ("no_spikes_regression", {}, None),
        ("steep_trend", {}, None),
        ("paper_length", {}, None),
        ("regression", {"cells": slice(1, None)}, "cell"),
        ("regression", {"cells": slice(None, None, 3), "rescale": True}, "cell"),
        ("no_spikes", {"cells": slice(None, None, 3)}, "cell"),
        ("no_spikes", {"genes": slice(1, None)}, "gene"),
    ],
    ids=str,
)
def test_an_excerpt_is_recognised_and_a_whole_chain_is_not_taken_for_one(name, kept, found, with_counts):
    fit = pyvalid.load_fit(RECORDED / f"{name}.nc")
    assert excerpt_of(chain_as_fit(excerpt(fit, **kept), fit.counts if with_counts else None, NO_R)) == found


def test_with_spike_ins_an_excerpt_of_the_genes_is_recognised_from_the_counts():
    fit = pyvalid.load_fit(RECORDED / "paper_length.nc")
    part = chain_as_fit(excerpt(fit, genes=slice(None, None, 5)), fit.counts, {})
    assert (excerpt_of(part), has_counts(part)) == ("gene", True)
    with pytest.raises(InputError, match="holds only 20 of the genes"):
        pyvalid.audit(part)


def test_a_sampler_that_is_merely_too_narrow_is_not_excused_as_an_excerpt(stock):
    chain = excerpt(stock)
    log_mu = np.log(chain.draws["mu"])
    chain.draws["mu"] = np.exp(log_mu.mean(axis=0) + (log_mu - log_mu.mean(axis=0)) / 3)
    assert excerpt_of(chain_as_fit(chain, stock.counts, NO_R)) is None


def test_an_excerpt_is_compared_with_a_fit_of_every_cell_and_never_with_a_refit_of_its_own(stock):
    cells = np.arange(0, 24, 3)
    part = chain_as_fit(excerpt(stock, genes=np.arange(30), cells=cells, rescale=True), stock.counts, {})
    other = pyvalid.convert(CHAIN)
    check = pyvalid.crosscheck(part, other)
    assert (len(check.parameters["mu"]), len(check.parameters["phi"])) == (30, 8)
    assert check.parameters["phi"]["mean_difference"].abs().max() < 2

    few = stock.counts.select(genes=np.arange(30), cells=cells)
    refit = pyvalid.Fit.from_arrays(part.draws, pyvalid.Basics().resolve(few), few, stock.run)
    for check, fits in [(pyvalid.crosscheck, [part, refit]), (pyvalid.audit, [part]), (pyvalid.ppc, [part])]:
        with pytest.raises(InputError, match="holds only 8 of the cells"):
            check(*fits)


def test_a_chain_from_divide_and_conquer_is_named_and_not_taken_for_an_excerpt(stock):
    chain = excerpt(stock)
    chain.draws.update({name: np.sort(chain.draws[name], axis=0) for name in ("phi", "nu", "s")})
    fit = chain_as_fit(chain, stock.counts, NO_R)
    assert excerpt_of(fit) is None
    assert "NSubsets" in str(fit)


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    """The four chains that come with BASiCS, each in an .rda, and all in one workspace."""
    folder = tmp_path_factory.mktemp("shipped")
    bridge.call(
        """function(folder) {
            names <- c("ChainSC", "ChainRNA", "ChainSCReg", "ChainRNAReg")
            utils::data(list = names, package = "BASiCS", envir = environment())
            for (name in names) save(list = name, file = file.path(folder, paste0(name, ".rda")))
            save(list = c(names, "folder"), file = file.path(folder, "all.RData"))
        }""",
        folder=str(folder),
    )
    return folder


@pytest.mark.basics
@pytest.mark.parametrize("name", ["ChainSC", "ChainRNA", "ChainSCReg", "ChainRNAReg"])
def test_the_shipped_chains_convert_and_are_not_refitted_on_their_five_cells(shipped, name, tmp_path):
    out, exact = tmp_path / "fit.nc", tmp_path / "exact.nc"
    result = CliRunner().invoke(main, ["convert", *map(str, [shipped / f"{name}.rda", out, "--refit", exact])])
    assert (result.exit_code, exact.exists()) == (2, False)
    assert "holds only 5 of the cells" in result.stderr
    fit = pyvalid.load_fit(out)
    assert fit.draws.equals(pyvalid.convert(shipped / "all.RData", object_name=name).draws)
    assert len(pyvalid.variable(fit, min_ess=0).genes) == 350


@pytest.mark.basics
def test_a_workspace_of_several_chains_asks_which(shipped):
    with pytest.raises(InputError, match="'ChainSC', 'ChainRNA'.*object_name"):
        pyvalid.convert(shipped / "all.RData")


@pytest.mark.basics
def test_all_tail_probabilities_on_the_shipped_chains_equal_those_of_basics(shipped, tmp_path):
    theirs = bridge.call(
        """function(workspace) {
            load(workspace)
            tests <- BASiCS::BASiCS_TestDE(ChainSCReg, ChainRNAReg, Plot = FALSE, PlotOffset = FALSE, MinESS = NA)
            lapply(tests@Results, function(test) list(gene = test@Table$GeneName, prob = test@Table[[
                grep("^Prob", names(test@Table))
            ]]))
        }""",
        workspace=str(shipped / "all.RData"),
    )
    fits = [pyvalid.convert(shipped / f"{name}.rda") for name in ("ChainSCReg", "ChainRNAReg")]
    result = pyvalid.differential(*fits, offset="basics", change_prior="basics", min_ess=0)
    for ours, name in {"mean": "Mean", "dispersion": "Disp", "residual": "ResDisp"}.items():
        prob = result.tables[ours].loc[theirs[name]["gene"], "tail_prob"]
        assert prob.notna().sum() == 350
        # BASiCS rounds to 3 digits, which still tells apart every share of 75 draws.
        np.testing.assert_allclose(prob.round(3), theirs[name]["prob"], rtol=0, atol=1e-12)
    pyvalid.differential(*fits, min_ess=0).save(tmp_path / "report")
