from dataclasses import replace

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import pyvalid
from pyvalid import InputError
from pyvalid.analysis.denoise import rates
from pyvalid.analysis.denoise.run import peak_memory
from pyvalid.analysis.draws import cell_scale, medians, pooled
from pyvalid.support import memory
from tests.fits import made_up_fit


def test_rates_are_nearer_the_true_levels_than_counts_are():
    """The cells' true levels are kept here, which the simulator does not do."""
    simulation, rng = pyvalid.simulate(genes=60, cells=80, priors={"mu_mu": 0.5}), np.random.default_rng(0)
    mean, delta = simulation.model.predict(simulation.truth, simulation.counts)
    rho = rng.gamma(1 / delta, delta, mean.shape)
    counts = replace(simulation.counts, matrix=sparse.csr_array(rng.poisson(mean * rho)))
    result = pyvalid.denoise(made_up_fit(replace(simulation, counts=counts), 0, draws=50))
    errors = [
        np.mean((table.to_numpy() / simulation.truth["mu"][:, None] - rho) ** 2)
        for table in (result.rates, result.counts)
    ]
    assert errors[0] < errors[1] / 2


def test_ragged_tiles_on_threads_give_the_plain_formula(monkeypatch):
    fit = made_up_fit(pyvalid.simulate(genes=21, cells=19, spikes=3), 0, draws=9)
    for name, value in {"_TILE": 64, "_WIDEST": 8}.items():
        monkeypatch.setattr(rates, name, value)
    mu, delta = (pooled(fit, name).astype(float)[:, :, None] for name in ("mu", "delta"))
    rho = (1 + delta * fit.counts.matrix.toarray()) / (1 + delta * mu * cell_scale(fit, "nu")[:, None])
    np.testing.assert_allclose(pyvalid.denoise(fit, jobs=3).rates, medians(fit, "mu")[:, None] * rho.mean(0), 1e-12)


def test_saved_matrices_hold_the_values(made_up, tmp_path):
    result = pyvalid.denoise(made_up)
    result.save(tmp_path / "out")
    data = anndata.read_h5ad(tmp_path / "out" / "denoised.h5ad")
    np.testing.assert_array_equal(data.X.toarray().T, result.counts)
    np.testing.assert_array_equal(data.layers["rates"].T, result.rates)
    for name, table in {"counts": result.counts, "rates": result.rates, "spike-ins": result.spike_counts}.items():
        np.testing.assert_allclose(pd.read_csv(tmp_path / "out" / f"{name}.csv", index_col=0), table, rtol=1e-6)


def test_rates_past_the_memory_are_refused_and_counts_are_not(made_up):
    with memory.limited((peak_memory(made_up, rates=True) - 1) / 0.8, "this test"):
        with pytest.raises(InputError, match="rates=False"):
            pyvalid.denoise(made_up)
        assert pyvalid.denoise(made_up, rates=False).sparse_counts.nnz == made_up.counts.matrix.nnz


def test_rates_keep_the_differences_between_batches():
    simulation = pyvalid.simulate(genes=20, cells=600, spikes=0, batches=2, priors={"mu_mu": -0.5, "s2_mu": 0.1})
    mean, delta = simulation.model.predict(simulation.truth, simulation.counts)
    second, rng = simulation.counts.batch_codes == 1, np.random.default_rng(0)
    counts = rng.poisson(rng.gamma(1 / delta, delta * mean * np.where(second, 1.6, 0.4)))
    fit = made_up_fit(
        replace(simulation, counts=replace(simulation.counts, matrix=sparse.csr_array(counts))), 0, draws=20
    )
    own, pooled = (pyvalid.denoise(fit, by_batch=by_batch).rates.to_numpy() for by_batch in (True, False))
    folds = [np.median(rates[:, second].mean(axis=1) / rates[:, ~second].mean(axis=1)) for rates in (own, pooled)]
    assert folds[0] == pytest.approx(4, rel=0.15) and folds[1] < 2


def test_a_reference_puts_two_fits_on_one_scale(made_up):
    draws = made_up.draws
    other = replace(made_up, draws=draws.assign(mu=draws["mu"] * 7, phi=draws["phi"] / 7))
    ours, theirs = pyvalid.denoise(made_up), pyvalid.denoise(other, reference=made_up)
    assert theirs.offset == pytest.approx(7)
    for name in ("counts", "rates"):
        np.testing.assert_allclose(getattr(theirs, name), getattr(ours, name), rtol=1e-6)
