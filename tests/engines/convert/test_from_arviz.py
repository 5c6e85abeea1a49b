"""Draws under other programs' names, scales and axes. They come from a recorded chain of the exact posterior."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
import xarray as xr
from click.testing import CliRunner

import bridge
import pyvalid
from pyvalid import InputError
from pyvalid.cli import main
from tests.fits import made_up_fit

RECORDED = Path(__file__).parents[2] / "recorded"
STAN_NAMES = {"mu": "exp(log_mu)", "delta": "1 / size", "phi": "24 * share", "s": "cell.s"}


@pytest.fixture(autouse=True)
def without_r(monkeypatch):
    monkeypatch.delattr(bridge, "installation")
    monkeypatch.delattr(bridge, "call")


@pytest.fixture(scope="module")
def exact():
    return pyvalid.load_fit(RECORDED / "patched_half.nc")


def as_stan(fit):
    """Numbered axes, a simplex, a concentration, and logs."""
    draws = {name: block.values.astype(float) for name, block in fit.draws.items()}
    draws |= {"log_mu": np.log(draws.pop("mu")), "size": 1 / draws.pop("delta"), "share": draws.pop("phi") / 24}
    draws["cell.s"] = draws.pop("s")
    posterior = xr.Dataset({name: (("chain", "draw", f"{name}_dim_0"), block) for name, block in draws.items()})
    return posterior.assign_coords({dim: np.arange(size) for dim, size in posterior.sizes.items()})


def assert_same_draws(fit, other):
    xr.testing.assert_allclose(fit.draws, other.draws.astype(float), rtol=1e-5, atol=1e-9)


def test_a_stan_file_is_converted_then_judged(exact, tmp_path):
    stats = xr.Dataset({"diverging": (("chain", "draw"), np.arange(600)[None] < 7)})
    groups = {"posterior": as_stan(exact).assign_attrs(inference_library="cmdstanpy"), "sample_stats": stats}
    xr.DataTree.from_dict(groups).to_netcdf(tmp_path / "stan.nc", engine="h5netcdf")
    names = [f"--name={name}={formula}" for name, formula in STAN_NAMES.items()]
    files = [tmp_path / "stan.nc", tmp_path / "fit.nc", "--like", RECORDED / "patched_half.nc"]
    result = CliRunner().invoke(main, ["convert", *map(str, files), *names])
    assert result.exit_code == 0, result.output
    fit = pyvalid.load_fit(tmp_path / "fit.nc")
    assert_same_draws(fit, exact)
    assert (fit.run.engine, fit.convergence.divergences) == ("cmdstanpy", 7)


def test_audit_and_crosscheck_pass_right_draws_and_fail_a_concentration_taken_for_delta(exact):
    right, wrong = (
        pyvalid.convert(as_stan(exact), like=exact, names=STAN_NAMES | change) for change in ({}, {"delta": "size"})
    )
    gibbs = pyvalid.fit(exact.counts, model=exact.model, no_filter=True, progress=False)
    for check in (pyvalid.audit, lambda fit: pyvalid.crosscheck(fit, gibbs)):
        assert check(right).verdict != "fail"
        assert [check(fit).blocks.loc["delta", "verdict"] for fit in (right, wrong)] == ["pass", "fail"]


@pytest.mark.parametrize("spikes", [10, 0])
def test_named_axes_are_matched_by_name_and_epsilon_is_derived(spikes):
    """As PyMC gives them, here with the axes in another order, one chain, and counts of further genes."""
    simulation = pyvalid.simulate(genes=12, cells=8, batches=2, spikes=spikes)
    draws = [simulation.model.draw_prior(simulation.counts, np.random.default_rng(seed)) for seed in range(5)]
    arrays = {name: np.array([[draw[name] for draw in draws]]) for name in draws[0]}
    fit = pyvalid.Fit.from_arrays(arrays, simulation.model, simulation.counts, made_up_fit(simulation, 0, draws=4).run)
    backwards = {dim: slice(None, None, -1) for dim in ("gene", "cell", "batch")}
    theirs = fit.draws.drop_vars("epsilon").isel(chain=0, drop=True).isel(backwards).transpose()
    theirs = theirs.rename(draw="iteration", gene="feature")
    more = pyvalid.simulate(genes=15, cells=8, batches=2, spikes=spikes).counts
    bases = {name: getattr(fit.model.priors, name) for name in ("c_min", "c_max")}
    converted = pyvalid.convert(theirs, counts=more, names={"draw": "iteration"}, priors=bases)
    assert_same_draws(converted, fit)
    assert converted.model.priors.constraint == pytest.approx(fit.model.priors.constraint)


def test_a_dict_of_arrays_takes_the_priors_that_fit_would(exact):
    arrays = {name: block.values for name, block in exact.draws.items()}
    fit = pyvalid.convert(arrays, counts=exact.counts)
    assert_same_draws(fit, exact)
    assert fit.model.describe() == pyvalid.Basics(regression=False).resolve(exact.counts).describe()
    assert pyvalid.convert(arrays, counts=exact.counts, model=exact.model).model.contamination == 0.5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mu": "mean"}, "no variable 'mean', only .*'log_mu'"),
        ({"mu": "log_mu"}, r"mu has .* cannot take.*exp\(log_mu\)"),
        ({"phi": "share"}, r"must average 1.*24\*share"),
        ({"nu": "size"}, "40 values along size_dim_0.*cell labels are 24"),
        ({"mu": "2"}, "needs a value for each gene"),
        ({"mu": "__import__('os').getcwd()"}, "Cannot read the formula"),
        ({"mu": "exp("}, "Cannot read the formula"),
        ({"thetta": "theta"}, "Did you mean theta"),
        ({"draw": "step"}, "no axis 'step'"),
    ],
    ids=str,
)
def test_a_wrong_mapping_is_explained(exact, change, message):
    with pytest.raises(InputError, match=message):
        pyvalid.convert(as_stan(exact), like=exact, names=STAN_NAMES | change)


def test_what_is_missing_or_unused_is_refused(exact, tmp_path):
    (tmp_path / "draws.csv").write_text("mu\n1\n")
    for message, (source, options) in {
        "Say what the draws were fitted to": (as_stan(exact), {}),
        "cannot go with `like`": (as_stan(exact), {"like": exact, "priors": {"a_s": 2}}),
        "map phi": (exact.draws.drop_vars("phi"), {"counts": exact.counts}),
        r"start with the axes \(chain, draw\)": ({"mu": np.ones((9, 40)), "nu": np.ones((9, 24))}, {"like": exact}),
        "as an ArviZ file": (tmp_path / "draws.csv", {"like": exact}),
    }.items():
        with pytest.raises(InputError, match=message):
            pyvalid.convert(source, **options)


def test_axes_without_labels_follow_the_one_that_has_them(exact):
    """The sampler had the genes in another order, and only mu was given dims."""
    order = np.random.default_rng(0).permutation(40)
    theirs = as_stan(exact).isel(log_mu_dim_0=order, size_dim_0=order).assign_coords(size_dim_0=np.arange(40))
    named = theirs.assign_coords(log_mu_dim_0=np.array(exact.counts.genes[order]))
    fit = pyvalid.convert(named, like=exact, names=STAN_NAMES)
    assert_same_draws(fit, exact)
    assert not fit.run.notes
    numbered = pyvalid.convert(theirs.assign_coords(log_mu_dim_0=np.arange(40)), like=exact, names=STAN_NAMES)
    assert "in the sampler's order" in numbered.run.notes[0]
    with pytest.raises(InputError, match="but the gene labels are 40"):  # Other genes, with numbers for names.
        pyvalid.convert(theirs.assign_coords(log_mu_dim_0=7000 + order), like=exact, names=STAN_NAMES)


def test_arvizs_own_numbers_are_not_the_names_of_cells(exact):
    """AnnData calls its cells 0, 1, 2 and so on, and keeps those names when they are sorted."""
    cells = exact.counts.cells.str.slice(0, 0) + np.arange(24)[::-1].astype(str)
    counts = replace(exact.counts, cells=cells, cell_table=exact.counts.cell_table.set_axis(cells))
    fit = pyvalid.convert(as_stan(exact), counts=counts, model=exact.model, names=STAN_NAMES)
    np.testing.assert_array_equal(fit.draws["nu"], exact.draws["nu"])


def test_draws_of_a_numpyro_model_may_be_transposed_and_lack_its_deterministic_sites():
    def program(data):
        with numpyro.plate("gene", len(data["counts"]), dim=-2), numpyro.plate("cell", 5, dim=-1):
            rate = numpyro.deterministic("rate", 2 * numpyro.sample("half", dist.LogNormal()))
        numpyro.sample("counts", dist.Poisson(rate), obs=data["counts"])

    counts, half = pyvalid.Counts.from_arrays(np.ones((4, 5))), np.random.default_rng(0).lognormal(size=(1, 6, 3, 5))
    posterior = xr.Dataset({"half": (("chain", "draw", "var", "obs"), half)}, {"var": np.array(counts.genes[1:])})
    stats = xr.Dataset({"is_divergent": (("chain", "draw"), np.arange(6)[None] < 2)})
    tree = xr.DataTree.from_dict({"posterior": posterior.transpose(..., "obs", "var"), "sample_stats": stats})
    fit = pyvalid.convert(tree, counts=counts, model=pyvalid.NumPyroModel(program))
    np.testing.assert_allclose(fit.draws["rate"], 2 * half)
    assert fit.counts.genes.equals(counts.genes[1:]) and fit.convergence.divergences == 2
