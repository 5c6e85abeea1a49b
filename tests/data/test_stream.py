import pickle

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from pyvalid import InputError, read_counts
from pyvalid.data import stored, stream
from pyvalid.data.opening import open_counts
from pyvalid.data.rules import checking

CELLS, GENES, CHUNK = 1000, 30, 2000


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    """So that a small file is treated as a large one is."""
    for module in checking, stored, stream:
        monkeypatch.setattr(module, "CHUNK_ENTRIES", CHUNK)
    monkeypatch.setattr(stored, "_GAP", 50)


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    obs = pd.DataFrame({"donor": rng.integers(0, 9, CELLS)}, index=[f"c{at}" for at in range(CELLS)])
    var = pd.DataFrame({"molecules": [5.0] + [np.nan] * (GENES - 1)}, index=[f"G{at}" for at in range(GENES)])
    return anndata.AnnData(rng.poisson(rng.lognormal(0, 1, GENES), (CELLS, GENES)).astype("f4"), obs=obs, var=var)


def saved(data, path, storage=sparse.csr_matrix):
    data = data.copy()
    data.X = storage(data.X)
    data.write_zarr(path) if path.suffix == ".zarr" else data.write_h5ad(path)
    return path


@pytest.mark.filterwarnings("ignore:::anndata", "ignore:::zarr")
@pytest.mark.parametrize(
    ("name", "storage"),
    [
        *[("a.h5ad", storage) for storage in (sparse.csr_matrix, sparse.csc_matrix, np.asarray)],
        ("a.zarr", sparse.csr_matrix),
        (None, None),
    ],
)
def test_chunks_hold_the_chosen_counts_once_and_in_order(name, storage, data, tmp_path):
    opened = open_counts(saved(data, tmp_path / name, storage) if name else data, where={"donor!=": 3}, batch="donor")
    assert (opened.unread is None) == (name is None)
    chosen = pickle.loads(pickle.dumps(opened.select(cells=opened.batch != "4", genes=np.arange(1, GENES - 1))))
    expected = data.X[~data.obs["donor"].isin([3, 4])]
    chunks = list(chosen.chunks())
    assert np.concat([np.arange(len(expected))[chunk.cells] for chunk in chunks]).tolist() == [*range(len(expected))]
    for chunk in chunks:
        assert (chunk.matrix.format, chunk.matrix.dtype, chunk.matrix.has_canonical_format) == ("csr", np.int32, True)
        assert chunk.matrix.nnz < 2 * CHUNK
        np.testing.assert_array_equal(chunk.matrix.toarray(), expected[chunk.cells, 2:])
        np.testing.assert_array_equal(chunk.spike_counts.T, expected[chunk.cells, :1])
    assert read_counts(opened).digest() == read_counts(data, where={"donor!=": 3}, batch="donor").digest()


@pytest.mark.parametrize("options", [{"where": {"doner": 1}}, {"batch": "doner"}, {"columns": [None, "doner"]}])
def test_a_misspelt_column_is_refused_before_any_count_is_read(options, data, tmp_path):
    with h5py.File(path := saved(data, tmp_path / "a.h5ad"), "r+") as file:
        file["X/indices"][:] = -1
    with pytest.raises(InputError, match="no column 'doner'"):
        open_counts(path, **options)
    with pytest.raises(InputError, match="Cannot read"):
        open_counts(path)


def test_values_are_checked_as_they_are_read_and_only_in_the_chosen_cells(data, tmp_path):
    data.X[100] = 0
    data.X[100, 7] = 2.75  # This cell is not in the sample.
    opened = open_counts(path := saved(data, tmp_path / "a.h5ad"))
    with pytest.raises(InputError, match="gene 'G7' has the value 2.75 in cell 'c100'"):
        opened.read()
    assert len(opened.select(cells=opened.cells != "c100").read().cells) == CELLS - 1
    assert read_counts(path, round=True).matrix[6, 100] == 3


def test_a_stored_file_is_judged_by_its_numbers_too(data, tmp_path):
    data.X[:, -1] = data.X[:, :-1].sum(axis=1)
    data.X[-1] = 0
    data.X[-1] = data.X.sum(axis=0)
    opened = open_counts(saved(data, tmp_path / "a.h5ad"))
    assert (opened.genes[-1], opened.cells[-1]) == (f"G{GENES - 2}", f"c{CELLS - 2}")
    np.testing.assert_array_equal(opened.read().matrix.T.toarray(), data.X[:-1, 1:-1])
