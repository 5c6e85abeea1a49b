"""Which fits may be compared: two programs of one posterior may, and fits with other covariates may not."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest

import pyvalid
from pyvalid import InputError, crosscheck
from tests.conjugate import as_fit
from tests.fits import made_up_fit

RNG = np.random.default_rng(0)
COUNTS = pyvalid.Counts.from_arrays(RNG.poisson(3, (30, 6)), cell_table=pd.DataFrame({"size": np.ones(6)}))


def direct(data):
    with numpyro.plate("gene", 30):
        mu = numpyro.sample("mu", dist.Gamma(4.0, 2.0))
    numpyro.sample("counts", dist.Poisson(mu[:, None] * data["size"][None, :]), obs=data["counts"])


def rescaled(data):
    with numpyro.plate("gene", 30):
        mu = numpyro.deterministic("mu", numpyro.sample("twice", dist.Gamma(4.0, 1.0)) / 2)
    numpyro.sample("counts", dist.Poisson(mu[:, None] * data["size"][None, :]), obs=data["counts"])


def with_reference(data):
    direct(data)
    numpyro.deterministic("effects", jnp.append(0.0, numpyro.sample("effect", dist.Normal())))


def unrelated(data):
    numpyro.sample("counts", dist.Poisson(numpyro.sample("twice", dist.Gamma(4.0, 1.0))), obs=data["counts"])


def exact(function, seed, *, rate=2.0, counts=COUNTS):
    mu = np.random.default_rng(seed).gamma(4 + COUNTS.matrix.sum(axis=1), 1 / (rate + 6), (2, 1000, 30))
    twice = 2 * (mu[..., 0] if function is unrelated else mu)
    effect = np.random.default_rng(seed).normal(size=(2, 1000))
    return as_fit({"mu": mu, "twice": twice, "effect": effect}, pyvalid.NumPyroModel(function).resolve(counts), counts)


def test_two_programs_of_one_posterior_agree_on_what_they_share(tmp_path):
    result = crosscheck(exact(rescaled, 1), exact(direct, 2))
    assert (result.verdict, list(result.blocks.index)) == ("pass", ["mu"])
    assert "Only one of the fits has twice" in result.save(tmp_path / "out").read_text()


def test_two_programs_of_different_posteriors_fail_and_say_what_that_may_mean():
    result = crosscheck(exact(direct, 1), exact(rescaled, 2, rate=3.0))
    assert result.verdict == "fail"
    assert "the two programs state different posteriors" in result.advice


def test_a_constant_of_a_deterministic_site_stops_no_pass():
    first, second = exact(with_reference, 1), exact(with_reference, 2)
    assert crosscheck(first, second).with_verdict("pass") == ["mu", "effect", "effects"]
    assert pyvalid.vi_check(first, vi=second).blocks.at["effects", "verdict"] == "pass"
    assert pyvalid.audit(first).with_verdict("pass")[:3] == ["mu", "effect", "effects"]


def test_programs_with_nothing_to_compare_are_refused():
    with pytest.raises(InputError, match="no parameter in common"):
        crosscheck(exact(direct, 1), exact(unrelated, 2))
    with pytest.raises(InputError, match=r"twice has the shape \(30,\) in the first fit and \(\) in the second"):
        crosscheck(exact(rescaled, 1), exact(unrelated, 2))


def test_fits_with_different_covariates_are_refused():
    other = replace(COUNTS, cell_table=COUNTS.cell_table.assign(size=np.arange(1.0, 7)))
    with pytest.raises(InputError, match="differ in the cells' 'size'"):
        crosscheck(exact(direct, 1), exact(direct, 2, counts=other))


def test_a_column_that_the_model_cannot_read_makes_no_difference():
    simulation = pyvalid.simulate(genes=5, cells=4, regression=False)
    tables = [simulation.counts.cell_table.assign(cluster=seed) for seed in (0, 1)]
    fits = [
        replace(made_up_fit(simulation, seed), counts=replace(simulation.counts, cell_table=table))
        for seed, table in enumerate(tables)
    ]
    assert crosscheck(*fits).verdict == "pass"
