from dataclasses import replace
from pathlib import Path

import arviz
import h5py
import jax
import numpy as np
import pandas as pd
import pytest
from numpyro.infer.util import log_density

import pyvalid
from pyvalid import Counts, InputError
from pyvalid.models.basics.trend import design_matrix
from tests.fits import made_up_fit
from tests.models.custom.test_model import poisson

NAMES = ["<script>", "=1+1", "NA", "1e5", "a$b$", "'); q('", "Größe 基因", "nan"]
STAGES = pd.Categorical(["late", "early", None, "NA"] * 2, ["late", "NA", "unused", "early"], ordered=True)
PLATES = pd.Categorical([10, 2] * 4, [10, 2])


@pytest.fixture(params=[0, 2])
def fit(request):
    simulation = pyvalid.simulate(genes=len(NAMES), cells=len(NAMES), spikes=request.param)
    old = simulation.counts
    counts = Counts.from_arrays(
        old.matrix,
        genes=NAMES,
        cells=NAMES[::-1],
        batch=["NA"] * len(NAMES),
        spike_counts=old.spike_counts,
        molecules=old.molecules,
        cell_table=pd.DataFrame({"dose": np.arange(8.0), "a/b": NAMES, "stage": STAGES, "plate": PLATES}),
        gene_table=pd.DataFrame({"symbol": NAMES[::-1], "gene_ids": STAGES}),
    )
    others = replace(counts.select(genes=np.arange(2)).without_spikes(), genes=pd.Index(["off", "rare"], name="gene"))
    counts = replace(counts, filtered_out=others, used_columns=frozenset(counts.cell_table))
    return made_up_fit(replace(simulation, counts=counts), 0, draws=20)


def test_a_fit_comes_back_whole(fit, tmp_path):
    back = pyvalid.load_fit(fit.save(tmp_path / "fit.nc"))
    assert back.draws.identical(fit.draws)
    assert back.labels("mu") == NAMES
    assert back.counts.difference(fit.counts) is None
    pd.testing.assert_frame_equal(back.counts.cell_table, fit.counts.cell_table)
    pd.testing.assert_frame_equal(back.counts.gene_table, fit.counts.gene_table)
    assert back.counts.unfiltered().difference(fit.counts.unfiltered()) is None
    assert (back.model.describe(), back.run, repr(back)) == (fit.model.describe(), fit.run, repr(fit))


def test_arviz_opens_it_and_the_file_says_it_has_not_converged(fit, tmp_path):
    with arviz.from_netcdf(fit.save(tmp_path / "fit.nc")) as tree:
        assert tree.posterior["mu"].dims == ("chain", "draw", "gene")
        np.testing.assert_allclose(arviz.ess(tree, var_names=["mu"])["mu"], fit.convergence.ess["mu"], rtol=1e-4)
        assert tree.attrs["converged"] == 0
        assert tree.attrs["convergence"].startswith("NOT CONVERGED")


def test_damaged_foreign_and_newer_files_are_named_as_such(fit, tmp_path):
    path = fit.save(tmp_path / "fit.nc")
    (tmp_path / "cut.nc").write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    (tmp_path / "text.nc").write_text("gene,cell")
    fit.draws.to_netcdf(tmp_path / "foreign.nc", engine="h5netcdf")
    pyvalid.simulate().save(tmp_path / "counts.h5ad")
    for name in ("cut.nc", "text.nc", "foreign.nc", "counts.h5ad"):
        with pytest.raises(InputError, match="not a fit that pyvalid wrote, or it is damaged"):
            pyvalid.load_fit(tmp_path / name)
    with h5py.File(path, "r+") as file:
        file.attrs["pyvalid_format"] = 4
    with pytest.raises(InputError, match="newer pyvalid"):
        pyvalid.load_fit(path)


def test_format_1_still_opens():
    """Never regenerate this file: it stands for what users have stored."""
    fit = pyvalid.load_fit(Path(__file__).with_name("format-1.nc"))
    assert str(fit.counts) == "5 genes, 4 cells, 2 spike-ins, 2 batches"
    assert (fit.run.engine, fit.run.seed, fit.model.priors.k) == ("gibbs", 7, 12)
    assert fit.draws["beta"].shape == (2, 10, 12)
    np.testing.assert_allclose(fit.draws["phi"].sum("cell"), 4)
    assert list(pyvalid.summary(fit)["mu"].index) == [f"gene_{number}" for number in range(1, 6)]


def test_fits_saved_by_0_2_0_open_whole_and_serve_the_checks():
    """Never regenerate these either. 0.2.0 fitted them to the simulations below."""
    basics, doses = (pyvalid.load_fit(Path(__file__).with_name(f"0.2.0-{name}.nc")) for name in ("basics", "doses"))
    assert basics.counts.difference(pyvalid.simulate(genes=8, cells=10, spikes=3, batches=2, seed=1).counts) is None
    assert (basics.model.priors.a_s, basics.model.priors.b_s) == (1, 1)
    assert basics.convergence.least_ess == pytest.approx(6.88089)
    simulated = pyvalid.simulate_doses(genes=6, cells=40, seed=1).counts
    pd.testing.assert_frame_equal(doses.counts.cell_table, simulated.cell_table)
    np.testing.assert_array_equal(doses.model.sizes, simulated.cell_table["library"])
    assert (doses.model.response, doses.draws["gamma"].shape) == ("switch", (2, 20, 6))
    for fit in (basics, doses):
        assert np.isfinite(fit.model.log_likelihood(fit.values(0, 0), fit.counts))


def test_a_fit_of_a_numpyro_model_saved_by_0_2_0_opens_with_and_without_its_code():
    path = Path(__file__).with_name("0.2.0-numpyro.nc")
    bare = pyvalid.load_fit(path)
    assert bare.model.parameters == {"mu": pyvalid.Parameter(("gene",), True), "unused": pyvalid.Parameter((), False)}
    assert str(bare.model) == "the NumPyro model poisson" and len(pyvalid.summary(bare)["mu"]) == 3
    whole = pyvalid.load_fit(path, model=pyvalid.NumPyroModel(poisson))
    assert np.isfinite(whole.model.log_likelihood(whole.values(0, 0), whole.counts))


def test_a_multi_sample_fit_saved_by_0_3_0_keeps_the_model_that_it_was_drawn_from():
    """Never regenerate this file. The densities are 0.3.0's own. It has a stray count and an empty sample."""
    fit = pyvalid.load_fit(Path(__file__).with_name("0.3.0-samples.nc"))
    assert (fit.draws["mu"].shape, fit.counts.matrix.max()) == ((2, 4, 16, 16), 400)
    values, plain = fit.values(0, 0), fit.model.plain_program(fit.counts)
    sites = {name: values[name].astype(float) for name in ("mean_coefficient", "dispersion_coefficient", "slope")}
    sites |= {name: change(values[block].astype(float)) for name, (block, change, *_) in plain.sites.items()}
    density = jax.jit(lambda *given: log_density(plain.model, given[0], {}, given[1])[0])(plain.args, sites)
    assert (density, fit.model.log_likelihood(values, fit.counts)) == pytest.approx(
        (-8302.008411597279, -5048.27059085528), abs=1e-6
    )
    today = pyvalid.MultiSample(subject="donor", condition="p").resolve(fit.counts)
    with pytest.raises(InputError, match="different models"):
        pyvalid.crosscheck(fit, replace(fit, model=today))


@pytest.fixture(scope="module")
def sampled():
    return pyvalid.fit(pyvalid.simulate(genes=300, cells=10), chains=2, warmup=40, draws=900, progress=False)


def stored_blocks(path):
    with h5py.File(path) as file:
        return set(file["posterior"])


def test_epsilon_is_left_out_of_the_file_and_comes_back_to_the_last_bit(sampled, tmp_path):
    for fit in (sampled, sampled.select([7, 2, 150])):
        path = fit.save(tmp_path / "fit.nc", force=True)
        assert {"mu", "delta", "epsilon"} & stored_blocks(path) == {"mu", "delta"}
        back = pyvalid.load_fit(path)
        assert back.draws.identical(fit.draws) and back.draws["epsilon"].dtype == np.float32
        np.testing.assert_array_equal(back.convergence.ess["epsilon"], fit.convergence.ess["epsilon"])
    at, priors = sampled.values(1, 899), sampled.model.priors
    trend = at["beta"] @ design_matrix(np.log(at["mu"], dtype=float), priors.locations, priors.width)
    np.testing.assert_allclose(at["epsilon"], np.log(at["delta"], dtype=float) - trend, rtol=0, atol=1e-5)


def test_an_epsilon_that_does_not_follow_from_the_rest_is_stored(sampled, tmp_path):
    odd = replace(sampled, draws=sampled.draws.copy(deep=True))
    odd.draws["epsilon"].values[1, -1, -1] += 1e-5
    path = odd.save(tmp_path / "fit.nc")
    assert "epsilon" in stored_blocks(path) and pyvalid.load_fit(path).draws.identical(odd.draws)


def test_format_2_keeps_the_epsilon_that_it_stored():
    """Never regenerate this file, which 0.3.0 wrote."""
    path = Path(__file__).with_name("0.3.0-basics.nc")
    with h5py.File(path) as file:
        assert file.attrs["pyvalid_format"] == 2
        for name, block in pyvalid.load_fit(path).draws.items():
            np.testing.assert_array_equal(block, file["posterior"][name])
        assert "epsilon" in file["posterior"]


def test_divergences_leave_a_fit_unconverged_in_its_file_too(tmp_path):
    fit = made_up_fit(pyvalid.simulate(genes=4, cells=4), 0)
    assert fit.converged

    def saved(**details):
        again = pyvalid.Fit.from_arrays(fit.draws, fit.model, fit.counts, replace(fit.run, details=details))
        return pyvalid.load_fit(again.save(tmp_path / "fit.nc", force=True))

    by_gene = saved(gene_divergences=[0, 2, 0, 1])
    assert by_gene.convergence.unconverged("mu").tolist() == [False, True, False, True]
    assert (by_gene.select([0, 2]).converged, by_gene.select([3]).convergence.divergences) == (True, 1)
    whole = saved(divergences=95)
    assert not whole.converged and "NOT CONVERGED: 95 of the sampler's trajectories diverged" in repr(whole)
    assert pyvalid.summary(whole).verdict != "pass"
    with h5py.File(tmp_path / "fit.nc") as file:
        assert file.attrs["converged"] == 0


def test_a_copy_with_a_hole_in_it_is_refused(fit, tmp_path):
    path = fit.save(tmp_path / "fit.nc")
    whole = path.read_bytes()
    at = whole.index(fit.draws["mu"].values.tobytes()[:64])
    for start, size in [(at + 64, 64), (3000, len(whole) - 3000)]:
        path.write_bytes(whole[:start] + bytes(size) + whole[start + size :])
        with pytest.raises(InputError, match="it is damaged"):
            pyvalid.load_fit(path)
