import subprocess
import sys

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from pyvalid import InputError, read_counts, simulate


@pytest.fixture(params=["file", "object"])
def source(request, tmp_path):
    """An AnnData, as it is or saved: both must behave alike."""

    def give(data):
        if request.param == "object":
            return data
        data.write_h5ad(tmp_path / "data.h5ad")
        return tmp_path / "data.h5ad"

    return give


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix, sparse.csc_array, np.uint16, np.float16])
def test_every_storage_gives_the_same_counts(storage, source, annotated, frame, molecules):
    annotated.X = storage(annotated.X)
    assert read_counts(source(annotated)).difference(read_counts(frame, spike_ins=molecules)) is None


def test_our_decoding_of_columns_agrees_with_anndata(annotated, tmp_path):
    annotated.obs = annotated.obs.assign(
        text=["NA", "é", "1e5", ""],
        gaps=pd.array(["a", None, "b", "c"], dtype="string"),
        whole=pd.array([1, None, 3, 4], dtype="Int64"),
        flag=pd.array([True, None, False, True], dtype="boolean"),
        level=pd.Categorical([3, 1, None, 3], ordered=True),
        real=[0.5, np.nan, 1, 2],
    )
    path = tmp_path / "data.h5ad"
    annotated.write_h5ad(path)
    ours, theirs = read_counts(path).cell_table, read_counts(anndata.read_h5ad(path)).cell_table
    pd.testing.assert_frame_equal(ours.astype(object).fillna("?"), theirs.astype(object).fillna("?"))
    assert ours["level"].cat.ordered


def test_a_current_file_is_read_without_importing_anndata_or_jax(annotated, tmp_path):
    annotated.write_h5ad(tmp_path / "data.h5ad")
    script = "import sys, pyvalid; pyvalid.read_counts('data.h5ad'); print({'anndata', 'jax'} & {*sys.modules})"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.strip() == "set()"


def test_a_backed_anndata(annotated, tmp_path):
    annotated.X = sparse.csr_matrix(annotated.X)
    annotated.write_h5ad(tmp_path / "data.h5ad")
    backed = anndata.read_h5ad(tmp_path / "data.h5ad", backed="r")
    assert read_counts(backed).difference(read_counts(annotated)) is None
    backed.file.close()


def test_normalised_values_are_refused_with_the_layer_that_has_counts(source, annotated):
    expected = read_counts(annotated)
    annotated.layers["scaled"], annotated.layers["umi"] = -annotated.X, annotated.X.copy()
    annotated.X = np.log1p(annotated.X)
    data = source(annotated)
    with pytest.raises(InputError, match=r"normalised.*give --layer umi"):
        read_counts(data)
    with pytest.raises(InputError, match=r"no layer called 'count'. Choose one of 'X', 'scaled', 'umi'"):
        read_counts(data, layer="count")
    assert read_counts(data, layer="umi").difference(expected) is None


def test_whole_numbers_that_differ_from_a_counts_layer_need_a_choice(source, annotated):
    annotated.layers["counts"] = annotated.X.copy()
    assert read_counts(source(annotated)).matrix.max() == 1200
    annotated.X = np.round(np.log1p(annotated.X))
    with pytest.raises(InputError, match="--layer counts or --layer X"):
        read_counts(source(annotated))
    assert read_counts(source(annotated), layer="X").matrix.max() == 7


def test_raw_has_its_own_genes_and_keeps_later_spike_in_marks(source, annotated):
    annotated.var_names = ["a", "b", "c", "RNA_1", "RNA_2"]
    expected = read_counts(annotated)
    annotated.raw = anndata.AnnData(annotated.X, var=annotated.var[[]])
    assert read_counts(source(annotated[:, 1:].copy()), layer="raw").difference(expected) is None


@pytest.mark.parametrize("spikes", [0, 3])
def test_a_simulation_reads_back(spikes, tmp_path):
    simulation = simulate(genes=5, cells=6, spikes=spikes, batches=2)
    path = simulation.save(tmp_path / "x.h5ad")
    assert read_counts(path, batch="batch").difference(simulation.counts) is None


def test_damaged_files_are_refused(annotated, tmp_path):
    path = tmp_path / "data.h5ad"
    annotated.X = sparse.csr_matrix(annotated.X)
    annotated.write_h5ad(path)
    with h5py.File(path, "r+") as file:
        file["X/indices"][0] = 99
    with pytest.raises(InputError, match="as an AnnData file"):
        read_counts(path)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(InputError, match="cut short"):
        read_counts(path)
