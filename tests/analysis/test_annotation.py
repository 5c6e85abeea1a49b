import errno
import json
import multiprocessing
import os
from dataclasses import replace
from functools import partial

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest

import pyvalid
from pyvalid import InputError
from pyvalid.analysis.annotation import Analysis, Annotation, distinct_labels
from tests.fits import made_up_fit


@pytest.fixture
def data(small):
    """The user's own: shuffled, with a cell and a gene that were not fitted, and one gene fewer."""
    whole, rng = small.to_anndata(), np.random.default_rng(0)
    data = whole[rng.permutation(30), rng.permutation(np.arange(1, 43))].copy()
    data.obs_names = ["new cell", *data.obs_names[1:]]
    data.var_names = data.var_names.where(data.var_names != "gene_2", "new gene")
    data.obs["note"] = ["a", "b"] * 15
    data.layers["theirs"], data.obsm["X_pca"], data.raw = data.X.copy(), np.ones((30, 2)), data
    return data


@pytest.fixture
def path(data, tmp_path):
    data.write_h5ad(tmp_path / "data.h5ad", compression="gzip")
    with h5py.File(tmp_path / "data.h5ad", "r+") as file:
        file.attrs["lab"] = "ours"
    return tmp_path / "data.h5ad"


@pytest.fixture(scope="module")
def results(made_up):
    return pyvalid.variable(made_up), pyvalid.differential(made_up, made_up), pyvalid.denoise(made_up)


def contents(path):
    found = {}

    def add(name, node):
        attrs = {key: str(value) for key, value in node.attrs.items() if key != "column-order"}
        stored = (str(np.asarray(node[()]).tolist()), node.compression) if isinstance(node, h5py.Dataset) else None
        found[name] = attrs, stored

    with h5py.File(path) as file:
        add("/", file)
        file.visititems(add)
    return found


@pytest.mark.parametrize("on_disk", [False, True])
def test_values_go_to_their_genes_and_cells(data, path, results, on_disk):
    columns = list(data.var)
    messages = [result.annotate(path if on_disk else data) for result in results]
    data = anndata.read_h5ad(path) if on_disk else data
    variable, differential, denoised = results
    genes, cells = variable.genes.index.intersection(data.var_names), data.obs_names[1:]
    assert list(data.var)[: len(columns)] == columns
    assert data.var["highly_variable"].dtype == bool
    assert (
        set(data.var_names[data.var["highly_variable"]]) == set(variable.highly_variable.intersection(genes)) != set()
    )
    np.testing.assert_array_equal(data.var.loc[genes, "basics_epsilon"], variable.genes.loc[genes, "epsilon"])
    assert data.var.loc[genes, "basics_mean_call"].tolist() == differential["mean"].loc[genes, "call"].tolist()
    np.testing.assert_array_equal(data.obs.loc[cells, "basics_size_factor"], denoised.cells.loc[cells, "size_factor"])
    for layer, table in [("basics_counts", denoised.counts), ("basics_rates", denoised.rates)]:
        np.testing.assert_allclose(data.to_df(layer).loc[cells, genes].T, table.loc[genes, cells], rtol=1e-6)
    spikes = denoised.spike_counts[cells]
    np.testing.assert_allclose(data.to_df("basics_counts").loc[cells, spikes.index].T, spikes, rtol=1e-6)
    rates = data.to_df("basics_rates")
    assert rates["new gene"].isna().all() and rates.loc["new cell"].isna().all()
    assert not data.var.loc["new gene", "basics_denoised"]
    assert data.uns["basics_variable"]["by"] == "epsilon"
    assert "no result for 1 cell" in messages[2] and "lacks 2 genes" in messages[2]


def test_a_file_keeps_everything_that_it_had(path, results):
    with h5py.File(path, "r+") as file:
        file["unknown to anndata"] = [1, 2]
    path.chmod(0o640)
    (link := path.with_name("link.h5ad")).symlink_to(path)
    before = contents(path)
    for result in results:
        result.annotate(link)
    after = contents(path)
    assert {name: after[name] for name in before} == before
    assert "layers/basics_rates" in after
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o640


def test_the_users_own_variable_genes_are_never_replaced(data, made_up, results):
    data.var["highly_variable"] = True
    for _ in range(2):
        assert "mask_var='basics_highly_variable'" in results[0].annotate(data, force=True)
    assert data.var["highly_variable"].all()


def test_our_own_variable_genes_follow_a_new_result(path, made_up, results):
    results[0].annotate(path)
    pyvalid.variable(made_up, high=-9.0, low=-9.0).annotate(path, force=True)
    assert anndata.read_h5ad(path).var["highly_variable"].sum() == 37  # One of its 38 genes has under 10 counts.


def test_a_name_that_is_taken_changes_nothing(data, path, results):
    data.layers["basics_rates"] = data.X.copy()
    data.write_h5ad(path)
    before, columns = path.read_bytes(), list(data.obs)
    for target in (path, data):
        with pytest.raises(InputError, match=r"'basics_rates'.*`key`"):
            results[2].annotate(target)
    assert (path.read_bytes(), list(data.obs)) == (before, columns)
    results[2].annotate(data, key="other")
    assert (data.layers["basics_rates"] != data.X).nnz == 0 and "other_rates" in data.layers


def test_a_failed_write_leaves_the_file_as_it_was(path, results, monkeypatch):
    def disk_full(*_):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr("anndata.io.write_elem", disk_full)
    with pytest.raises(InputError, match="No space left"):
        results[0].annotate(path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def test_what_cannot_be_annotated_is_refused(data, tmp_path, results):
    renamed = data.copy()
    renamed.var_names = "ENS" + data.var_names
    with pytest.warns(UserWarning, match="not unique"):
        repeated = anndata.AnnData(data.X, var=pd.DataFrame(index=["gene_5"] * data.n_vars))
    (tmp_path / "table.csv").write_text("a,b\n")
    h5py.File(tmp_path / "other.h5", "w").close()
    for target, message in [
        (renamed, "None of the result's genes"),
        (repeated, "several genes called 'gene_5'"),
        (data[:5], "is a view"),
        (data.var, "not to a DataFrame"),
        (tmp_path / "missing.h5ad", "no file"),
        (tmp_path / "table.csv", "Cannot read"),
        (tmp_path / "other.h5", "not an .h5ad file"),
    ]:
        with pytest.raises(InputError, match=message):
            results[0].annotate(target)
    with pytest.raises(InputError, match="key"):
        results[0].annotate(data, key="a/b")


def test_real_files_of_other_tools(shared_data, tmp_path):
    annotated = 0
    for source in [*(shared_data / "formats").glob("*.h5ad"), shared_data / "grun2014" / "counts.h5ad"]:
        (copy := tmp_path / source.name).write_bytes(source.read_bytes())
        with h5py.File(copy) as file:
            current = file["var"].attrs.get("encoding-version") == "0.2.0"
            names = anndata.io.read_elem(file["var"]).index if current else pd.Index(["a", "b"])
        simulation = pyvalid.simulate(genes=2)
        names = names.drop_duplicates(keep=False)[:2].rename("gene")
        fit = made_up_fit(replace(simulation, counts=replace(simulation.counts, genes=names)), 0, draws=50)
        if current:
            pyvalid.variable(fit).annotate(copy)
            with h5py.File(copy) as file:
                assert anndata.io.read_elem(file["var"])["basics_mu"].count() == 2
            annotated += 1
        else:
            with pytest.raises(InputError, match="older one"):
                pyvalid.variable(fit).annotate(copy)
    assert annotated


def test_rates_for_a_small_part_of_the_data_are_stored_sparse(data, results):
    others = anndata.AnnData(data.X[:1][[0] * 2000], obs=pd.DataFrame(index=[f"other {n}" for n in range(2000)]))
    others.var_names, data.raw = data.var_names, None
    large = anndata.concat([others[:700], data, others[700:]])
    for each in (data, large):
        results[2].annotate(each)
    rates = large.layers["basics_rates"]
    assert rates.nnz == np.isfinite(data.layers["basics_rates"]).sum()
    np.testing.assert_array_equal(rates[700:730].toarray(), np.nan_to_num(data.layers["basics_rates"]))


def _annotate_when_all_are_ready(result, path, key, barrier, races):
    for race in range(races):
        barrier.wait()
        result.annotate(path, key=f"{key}{race}")


@pytest.mark.long
def test_no_result_is_lost_in_fifty_races(path, results):
    context, races = multiprocessing.get_context("spawn"), 50
    barrier = context.Barrier(2)
    race = partial(context.Process, target=_annotate_when_all_are_ready)
    processes = [race(args=(results[1], path, key, barrier, races)) for key in "ab"]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert {f"{key}{race}_mean_call" for key in "ab" for race in range(races)} <= set(anndata.read_h5ad(path).var)


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_genes_that_share_a_name_get_their_own_results(small):
    data = small.to_anndata()
    data.var["gene_ids"] = [f"ID{number}" for number in range(data.n_vars)]
    data.var_names = ["twin", "twin", *data.var_names[2:]]
    result = pyvalid.denoise(made_up_fit(replace(small, counts=pyvalid.read_counts(data, batch="batch")), 0, draws=20))
    result.annotate(data)
    np.testing.assert_allclose(data.layers["basics_rates"][:, :2].T, result.rates.loc[["twin_ID0", "twin_ID1"]], 1e-6)


def test_a_mudata_file_is_refused(path, results):
    with h5py.File(path, "r+") as file:
        file.create_group("mod")
    with pytest.raises(InputError, match="is a MuData file"):
        results[0].annotate(path)


class ByGroup(Analysis):
    """Each group's genes have the group's position as their value, in each of 21 columns."""

    def __init__(self, genes, groups, command="compare"):
        self.genes, self.groups, self.command = genes, groups, command

    def annotation(self):
        tables = [pd.DataFrame(at, self.genes, [f"c{n}" for n in range(21)]) for at in range(len(self.groups))]
        parts = dict(zip(distinct_labels(self.groups, "_"), tables, strict=True))
        return Annotation(var=pd.DataFrame(index=self.genes), parts=parts, uns={self.command: {"by": "type"}})


def test_groups_that_differ_only_in_a_slash_are_both_kept(data, path):
    ByGroup(data.var_names[:3], ["L2/3 IT", "L2_3 IT", "L2_3 IT (2)", "a/b"]).annotate(path)
    found = anndata.read_h5ad(path).var.filter(like="basics_c0_").iloc[0].to_dict()
    assert found == {"basics_c0_L2_3 IT (3)": 0, "basics_c0_L2_3 IT": 1, "basics_c0_L2_3 IT (2)": 2, "basics_c0_a_b": 3}


def test_a_result_too_wide_for_hdf5_goes_to_varm(data, tmp_path):
    ByGroup(data.var_names[:3], [f"type {n}" for n in range(210)]).annotate(data)
    assert not data.var.columns.str.startswith("basics").any() and len(data.varm) == 210
    np.testing.assert_array_equal(data.varm["basics_compare_type 209"]["c20"][:4], [209, 209, 209, np.nan])


@pytest.mark.parametrize("on_disk", [False, True])
def test_force_removes_all_of_the_result_that_it_replaces_and_nothing_else(data, path, results, on_disk, monkeypatch):
    target, genes = path if on_disk else data, data.var_names[:3]

    def held():
        now = anndata.read_h5ad(path) if on_disk else data
        return [*now.var.filter(like="c0_"), *now.varm, *sorted(now.uns.keys() - {"model", "true_theta"})], now

    results[0].annotate(target)
    others = held()[0]
    ByGroup(genes, ["B", "T"], "differential").annotate(target)
    assert "Removed from var" in ByGroup(genes, ["B"]).annotate(target, force=True)
    assert {*held()[0]} == {*others, "basics_c0_B", "basics_compare"}
    monkeypatch.setattr("pyvalid.analysis.annotation._MOST_COLUMNS", 50)
    ByGroup(genes, ["NK", "T", "DC"]).annotate(target, force=True)
    assert {*held()[0]} == {*others, "basics_compare", *(f"basics_compare_{name}" for name in ["NK", "T", "DC"])}
    ByGroup(genes, ["T"]).annotate(target, force=True)
    names, now = held()
    assert {*names} == {*others, "basics_c0_T", "basics_compare"}
    assert {"basics_epsilon", "highly_variable", "molecules"} <= {*now.var}
    assert json.loads(now.uns["basics_variable"]["provenance"])["command"].startswith("pyvalid.variable(")


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOTSUP, errno.ENOSYS])
def test_a_file_system_without_locks_serves(path, results, code, monkeypatch):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr("fcntl.flock", refuse)
    results[0].annotate(path)
    assert "basics_epsilon" in anndata.read_h5ad(path).var
    assert list(path.parent.iterdir()) == [path]
