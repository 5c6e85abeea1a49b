"""A user's R file as an engine. Each check here has a false-alarm rate of 1% or less."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import sparse

import pyvalid
from pyvalid import EngineError, InputError
from pyvalid.cli import main
from tests.conjugate import QUIET

STOCK = "sample_chain <- function(...) BASiCS::BASiCS_MCMC(...)"
# The prior's variance of 0.5 is taken for its standard deviation.
WRONG_VARIANCE = """sample_chain <- function(PriorParam, ...) {
  PriorParam$s2.delta <- PriorParam$s2.delta^2
  BASiCS::BASiCS_MCMC(PriorParam = PriorParam, ...)
}"""
SHORT = {"chains": 1, "warmup": 20, "draws": 10, "thin": 2, "progress": False}
SMALL = {"genes": 40, "cells": 24, "regression": False}


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def data():
    return pyvalid.simulate(genes=12, cells=8, batches=2)


def engine(code, name="my sampler.R"):
    Path(name).write_text(code, encoding="utf-8")
    return name


def test_a_missing_file_is_refused_before_r_starts(data):
    with pytest.raises(InputError, match=r"Cannot read the engine absent\.R"):
        pyvalid.fit(data, engine="absent.R")


@pytest.mark.basics
def test_it_gets_what_basics_gets_and_may_return_the_columns_in_any_order(data):
    engine("backwards <- function(x) x[, rev(seq_len(ncol(x)))]\nrough_fit <- NULL  # Größe", "helper.R")
    mine = engine(
        """source("helper.R")
        set.seed(1)
        sample_chain <- function(...) {
          chain <- BASiCS::BASiCS_MCMC(...)
          for (name in c("mu", "nu", "theta")) chain@parameters[[name]] <- backwards(chain@parameters[[name]])
          chain
        }"""
    )
    fit = pyvalid.fit(data, engine=Path(mine), **SHORT)
    assert fit.draws.identical(pyvalid.fit(data, engine="basics", **SHORT).draws)
    assert pyvalid.load_fit(fit.save("fit.nc")).run.engine == "my sampler.R"


@pytest.mark.basics
def test_a_function_without_dots_gets_the_arguments_that_it_names(data):
    options = {"regression": False, "contamination": 0.5, **SHORT}
    code = """sample_chain <- function(Data, N, Thin, Burn, Regression, PriorParam, Start, Contamination) {
      BASiCS_MCMC_patched(Data, N, Thin, Burn, Regression, TRUE, Contamination, PriorParam, Start)
    }"""
    fit = pyvalid.fit(data, engine=engine(code), **options)
    assert fit.draws.identical(pyvalid.fit(data, engine="basics-patched", **options).draws)
    with pytest.raises(InputError, match="needs an argument called Contamination"):
        pyvalid.fit(data, engine=engine(STOCK), **options)


@pytest.mark.basics
@pytest.mark.parametrize(
    ("code", "status", "message"),
    [
        ('sample_chain <- function(...) stop("my step 3 went wrong")', 1, "my step 3 went wrong"),
        ("x <- 1\nsample_chain <- function(...) }", 2, "my sampler.R:2:31: unexpected '}'"),
        ("library(absentpackage)", 2, "there is no package called"),
        ("sampler <- function(...) 1", 2, "does not define the function sample_chain"),
        ("sample_chain <- function(...) list()", 1, "must return a BASiCS_Chain, not a list"),
        ("sample_chain <- function(Regression, ...) BASiCS::BASiCS_MCMC(Regression = FALSE, ...)", 1, "needs epsilon"),
    ],
)
def test_faults_come_back_in_rs_own_words(data, code, status, message):
    command = ["fit", str(data.save("counts.h5ad")), "--engine", engine(code), "--out", "fit.nc"]
    result = CliRunner().invoke(main, [*command, *"--chains 1 --warmup 20 --draws 10 --thin 2".split()])
    assert (result.exit_code, Path("fit.nc").exists()) == (status, False)
    assert message in result.stderr
    assert "my sampler.R" in result.stderr


@pytest.mark.basics
def test_r_is_handed_the_prior_on_s_that_the_counts_resolve(data):
    rate = pyvalid.Basics().resolve(data.counts).priors.b_s
    assert rate != 1
    with pytest.raises(EngineError, match=f"b.s is {rate:g}\\."):
        pyvalid.fit(data, engine=engine('sample_chain <- function(PriorParam) stop("b.s is ", PriorParam$b.s, ".")'))


@pytest.mark.basics
def test_a_failure_on_empty_cells_is_a_refusal_and_any_other_is_not(data):
    matrix = data.counts.matrix.toarray()
    matrix[:, 2] = 0
    options = {"model": data.model, "no_filter": True, **SHORT}
    with pytest.raises(InputError, match="no gene counts: 'cell_3'"):
        pyvalid.fit(replace(data.counts, matrix=sparse.csr_array(matrix)), engine=engine(STOCK), **options)
    with pytest.raises(EngineError, match="broken"):
        pyvalid.fit(data.counts, engine=engine('sample_chain <- function(...) stop("broken")'), **options)


@pytest.mark.basics
def test_a_checkpoint_is_not_reused_once_a_sourced_file_has_changed():
    mine = engine('source("helper.R")')
    options = {"sims": 1, "genes": 12, "cells": 8, "rank_draws": 5, "most_growth": 1, "checkpoint": "kept"}
    engine(STOCK, "helper.R")
    pyvalid.sbc(engine=mine, **options | SHORT | QUIET)
    engine(WRONG_VARIANCE, "helper.R")
    with pytest.raises(InputError, match="engine"):
        pyvalid.sbc(engine=mine, **options | SHORT | QUIET)


@pytest.mark.basics
@pytest.mark.long
@pytest.mark.parametrize(
    "command",
    [
        "sbc --sims 2 --most-growth 1 --genes 12 --cells 8",
        "recovery --sims 2 --replicates 2 --genes 12 --cells 8",
        "sensitivity counts.h5ad --vary s2_mu=0.1 --replicates 2",
        "vi-check counts.h5ad",
        "validate counts.h5ad --r-iterations 400",
    ],
)
def test_every_check_runs_it(command):
    pyvalid.simulate(genes=12, cells=8, regression=False).save("counts.h5ad")
    mine = engine('sample_chain <- function(...) {\n cat("called\\n", file = "calls")\n BASiCS::BASiCS_MCMC(...)\n}')
    run = "--no-regression --chains 1 --warmup 100 --draws 100 --thin 2 --jobs 1 --out report".split()
    result = CliRunner().invoke(main, [*command.split(), "--engine", mine, *run])
    assert result.exit_code == 0, result.output
    assert Path("calls").exists()
    assert "my sampler.R" in Path("report/report.html").read_text()


@pytest.mark.basics
@pytest.mark.long
@pytest.mark.parametrize(("code", "verdict"), [(STOCK, "pass"), (WRONG_VARIANCE, "fail")], ids=["stock", "wrong"])
def test_stock_basics_passes_and_a_wrong_prior_variance_fails(code, verdict):
    simulation = pyvalid.simulate(**SMALL)
    shared = {"model": simulation.model, "no_filter": True, **QUIET}
    fit = pyvalid.fit(simulation, engine=engine(code), chains=1, warmup=4_000, draws=4_000, thin=20, **shared)
    run = {"ess_for": ["delta"], "rank_draws": 25, "warmup": 500, "draws": 250, "thin": 4, "most_growth": 10}
    audit = pyvalid.audit(fit)
    crosscheck = pyvalid.crosscheck(fit, pyvalid.fit(simulation, min_ess=1_000, **shared))
    sbc = pyvalid.sbc(sims=40, engine=engine(code), **SMALL, **run, **QUIET)
    for check in (audit, crosscheck):
        assert check.blocks.loc[["mu", "delta"], "verdict"].tolist() == ["pass", verdict]
    # BASiCS's phi mixes too slowly for sbc to pass it at this length, but only the wrong prior may fail.
    assert list(sbc.with_verdict("fail")) == ([] if verdict == "pass" else ["delta"])


@pytest.mark.basics
@pytest.mark.long
def test_divide_and_conquer_puts_mu_far_too_high():
    code = """sample_chain <- function(..., mintol_nu, mintol_theta) {
      BASiCS::BASiCS_MCMC(..., NSubsets = 2, SubsetBy = "gene", BPPARAM = BiocParallel::SerialParam())
    }"""
    simulation = pyvalid.simulate(regression=False)
    fit = pyvalid.fit(simulation, engine=engine(code), regression=False, **SHORT | {"warmup": 500})
    assert np.median(fit.draws["mu"].values / simulation.truth["mu"]) > 10
