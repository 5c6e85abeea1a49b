import gzip
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from pyvalid import InputError, read_counts, simulate
from pyvalid.data.rules.features import distinct_names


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


def rewrite(file, place, dtype):
    values, attributes = file[place][()], dict(file[place].attrs)
    del file[place]
    file.create_dataset(place, data=values.astype(dtype)).attrs.update(attributes)


def as_version_0_7(file):
    """A categorical column was its codes, with a reference to its categories."""
    obs = file["obs"]
    obs.move("kind/categories", "__categories/kind")
    codes = obs.pop("kind")["codes"][()]
    obs.create_dataset("kind", data=codes).attrs["categories"] = obs["__categories/kind"].ref
    obs.attrs["encoding-version"] = "0.1.0"


def as_version_0_6(file):
    """A table was one array of records, with its categories in uns."""
    del file["obs"], file.attrs["encoding-type"], file.attrs["encoding-version"]
    file["obs"] = np.rec.fromarrays([[b"c1", b"c2", b"c3", b"c4"], [0, 0, 1, 1]], names=["index", "kind"])
    file["uns/kind_categories"] = np.array([b"a", b"b"])
    matrix = file["X"].attrs
    matrix.update({"h5sparse_format": "csr", "h5sparse_shape": matrix.pop("shape")})
    del matrix["encoding-type"], matrix["encoding-version"]


@pytest.mark.parametrize(
    "edit",
    [
        pytest.param(as_version_0_7, id="0.7"),
        pytest.param(as_version_0_6, id="0.6"),
        pytest.param(lambda file: rewrite(file, "X/indices", np.uint8), id="narrow indices"),
        pytest.param(lambda file: rewrite(file, "obs/kind/categories", "S1"), id="fixed-length text"),
        pytest.param(lambda file: file["obs"].attrs.create("column-order", np.array([b"kind"])), id="names as bytes"),
    ],
)
def test_files_from_other_writers(edit, annotated, tmp_path):
    path, annotated.X = tmp_path / "data.h5ad", sparse.csr_matrix(annotated.X)
    annotated.write_h5ad(path, compression="lzf")
    with h5py.File(path, "r+") as file:
        edit(file)
    assert read_counts(path, batch="kind").difference(read_counts(annotated, batch="kind")) is None


@pytest.mark.parametrize("place", ["X", "obs/kind"])
def test_an_encoding_from_the_future_is_not_guessed_at(place, annotated, tmp_path):
    path, annotated.X = tmp_path / "data.h5ad", sparse.csr_matrix(annotated.X)
    annotated.write_h5ad(path)
    with h5py.File(path, "r+") as file:
        file[place].attrs["encoding-version"] = "9.0.0"
    with pytest.raises(InputError, match=r"as an AnnData file.*9\.0\.0"):
        read_counts(path)


def test_compression_by_a_plug_in_is_named(annotated, tmp_path):
    annotated.write_h5ad(path := tmp_path / "data.h5ad")
    with h5py.File(path, "r+") as file:
        shape, zstd = file.pop("X").shape, 32015
        matrix = file.create_dataset("X", shape, "f4", chunks=shape, compression=zstd, allow_unknown_filter=True)
        matrix.id.write_direct_chunk((0, 0), b"compressed")
    with pytest.raises(InputError, match="compressed by a plug-in"):
        read_counts(path)


def test_a_file_that_another_program_is_writing_is_not_called_damaged(annotated, tmp_path):
    fcntl = pytest.importorskip("fcntl")
    annotated.write_h5ad(path := tmp_path / "data.h5ad")
    with path.open() as file, pytest.raises(InputError, match="open for writing"):
        fcntl.flock(file, fcntl.LOCK_EX)
        read_counts(path)


def test_a_matrix_too_large_for_memory_is_refused_unread(annotated, tmp_path):
    path, annotated.X = tmp_path / "data.h5ad", sparse.csr_matrix(annotated.X)
    annotated.write_h5ad(path)
    with h5py.File(path, "r+") as file:
        file["X/data"].resize((10**13,))
        starts = np.linspace(0, 10**13, 5).astype(np.int64)
        del file["X/indptr"]
        file["X/indptr"] = starts
    with pytest.raises(InputError, match="10,000,000,000,000 counts above zero would need"):
        read_counts(path)


def test_a_layer_hides_neither_x_nor_raw(source, annotated):
    annotated.raw = annotated.copy()
    annotated.layers["X"], annotated.layers["raw"], annotated.X = 2 * annotated.X, 3 * annotated.X, 4 * annotated.X
    data = source(annotated)
    largest = [read_counts(data, layer=layer).matrix.max() for layer in ["raw/X", "layers/X", "raw", "X"]]
    assert largest == [1200, 2400, 3600, 4800]


def test_reading_leaves_the_users_matrix_alone(annotated):
    annotated.X = sparse.csc_array(annotated.X.astype(np.int64))
    annotated.X.data[0] = 0
    annotated.var = pd.DataFrame(index=[*"abcde"])  # With no spike-ins to take out, nothing else forces a copy.
    before = annotated.X.copy()
    assert read_counts(annotated).matrix.nnz == before.nnz - 1
    np.testing.assert_array_equal(annotated.X.data, before.data)


def test_a_lazy_anndata(annotated, tmp_path):
    pytest.importorskip("dask")
    annotated.write_h5ad(tmp_path / "data.h5ad")
    with h5py.File(tmp_path / "data.h5ad") as file:
        assert read_counts(anndata.experimental.read_lazy(file)).difference(read_counts(annotated)) is None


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
    with pytest.raises(InputError, match=r"normalised.*give `layer='umi'`"):
        read_counts(data)
    with pytest.raises(InputError, match=r"no layer called 'count'. Choose one of 'X', 'scaled', 'umi'"):
        read_counts(data, layer="count")
    assert read_counts(data, layer="umi").difference(expected) is None


def test_whole_numbers_that_differ_from_a_counts_layer_need_a_choice(source, annotated):
    annotated.layers["counts"] = annotated.X.copy()
    assert read_counts(source(annotated)).matrix.max() == 1200
    annotated.X = np.round(np.log1p(annotated.X))
    with pytest.raises(InputError, match="`layer='counts'` or `layer='X'`"):
        read_counts(source(annotated))
    assert read_counts(source(annotated), layer="X").matrix.max() == 7


def test_whole_numbers_that_differ_from_raw_need_a_choice_but_fewer_genes_do_not(source, annotated):
    annotated.raw = annotated.copy()
    fewer = annotated[:, [2, 0]].copy()
    assert list(read_counts(source(fewer)).genes) == ["Sox2", "Actb"]
    fewer.X = np.minimum(fewer.X, 10)
    with pytest.raises(InputError, match="`layer='raw'` or `layer='X'`"):
        read_counts(source(fewer))


def test_a_mudata_gives_its_rna_with_the_shared_columns(annotated, tmp_path):
    with h5py.File(path := tmp_path / "data.h5mu", "w") as file:
        shared = pd.DataFrame({"donor": [*"wxyzv"], "rna:kind": [*"?????"]}, index=["c4", "c3", "c2", "c1", "c0"])
        anndata.io.write_elem(file, "obs", shared)
        for name, data in {"prot": annotated[:2, :1].copy(), "rna": annotated}.items():
            anndata.io.write_elem(file.require_group("mod"), name, data)
    counts = read_counts(path, batch="kind")
    assert counts.difference(read_counts(annotated, batch="kind")) is None
    assert counts.cell_table["donor"].tolist() == [*"zyxw"]
    assert read_counts(path, layer="prot").matrix.shape == (1, 2)
    with h5py.File(path, "r+") as file:
        file.move("mod/rna", "mod/first")
    with pytest.raises(InputError, match="which modality .* 'first', 'prot'"):
        read_counts(path)


@pytest.mark.filterwarnings("ignore")  # anndata's and zarr's, on writing.
def test_a_zarr_store_that_was_not_copied_whole_is_refused(annotated, tmp_path):
    annotated.X = sparse.csr_matrix(annotated.X)
    annotated.write_zarr(path := tmp_path / "data.zarr")
    for chunk in (path / "X/data").rglob("0"):
        chunk.unlink()
    with pytest.raises(InputError, match="lacks some of its chunks"):
        read_counts(path)


def test_genes_that_share_a_name_go_by_their_ids_and_can_be_found_again(source, annotated):
    about = {"gene_ids": [*"12345"], "feature_types": ["Gene Expression"] * 4 + ["Antibody Capture"]}
    annotated.var = pd.DataFrame(about, index=["TBCE", "CD4", "TBCE", "Actb", "CD4"])
    genes = read_counts(source(annotated)).genes
    assert list(genes) == ["TBCE_1", "CD4", "TBCE_3", "Actb"]
    assert distinct_names(annotated.var).get_indexer(genes).tolist() == [0, 1, 2, 3]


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


def test_the_shared_labels_of_a_real_mudata_win_and_every_modalitys_columns_can_be_used(tmp_path):
    packed = Path(__file__).parent / "mudata" / "relabelled.h5mu.gz"  # Written by mudata 0.4: see make.py there.
    (path := tmp_path / "data.h5mu").write_bytes(gzip.decompress(packed.read_bytes()))
    counts = read_counts(path, where={"kind": "T"})
    assert list(counts.cells) == ["c1"]
    assert "'kind' means the shared one, and 'rna:kind' the other" in counts.provenance.notes[1]
    assert list(read_counts(path, where={"rna:kind": "T"}).cells) == ["c1", "c2", "c3"]
    for column in "donor", "prot:donor":
        assert list(read_counts(path, where={column: "x,z"}).cells) == ["c2", "c4"]
