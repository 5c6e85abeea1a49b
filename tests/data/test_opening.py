"""The same counts, with the same clutter, give the same result in every container."""

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

from pyvalid import read_counts

rng = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    rng.poisson(rng.lognormal(1, 1, (32, 1)), (32, 12)),
    [*(f"Gn{at}" for at in range(30)), "ERCC-00002", "SIRV101"],
    [f"c{at}" for at in range(12)],
)
CLUTTER = {"__no_feature": [900] * 12, "CD3_TotalSeqB": [70] * 12, "Gesamt": CLEAN.sum().tolist()}
TABLE = pd.concat([CLEAN, pd.DataFrame(CLUTTER, CLEAN.columns).T]).assign(Length=2000, locus=rng.integers(1e6, 1e8, 35))


def write_mtx(path):
    path.mkdir()
    io.mmwrite(path / "matrix.mtx", sparse.coo_array(TABLE))
    (path / "genes.tsv").write_text("\n".join(TABLE.index))
    (path / "barcodes.tsv").write_text("\n".join(TABLE.columns))


def write_10x(path):
    with h5py.File(path, "w") as file:
        parts = {name: getattr(sparse.csc_array(TABLE), name) for name in ["data", "indices", "indptr", "shape"]}
        file.create_group("matrix").update(parts | {"features/name": [*TABLE.index], "barcodes": [*TABLE.columns]})


def write_h5mu(path):
    with h5py.File(path, "w") as file:
        anndata.io.write_elem(file, "obs", pd.DataFrame(index=TABLE.columns))
        anndata.io.write_elem(file.require_group("mod"), "rna", anndata.AnnData(TABLE.T))


WRITERS = {
    "counts.csv": TABLE.to_csv,
    "turned.tsv": lambda path: TABLE.T.to_csv(path, sep="\t"),
    "counts.xlsx": TABLE.to_excel,
    "counts.h5ad": lambda path: anndata.AnnData(TABLE.T).write_h5ad(path),
    "turned.h5ad": lambda path: anndata.AnnData(TABLE).write_h5ad(path),
    "counts.zarr": lambda path: anndata.AnnData(TABLE.T).write_zarr(path),
    "counts.h5mu": write_h5mu,
    "counts.h5": write_10x,
    "folder": write_mtx,
}


@pytest.mark.filterwarnings("ignore:::anndata", "ignore:::zarr")
@pytest.mark.parametrize("name", [*WRITERS, "DataFrame", "AnnData"])
def test_every_container_gives_the_same_counts(name, tmp_path):
    if name in WRITERS:
        WRITERS[name](tmp_path / name)
    source = {"DataFrame": TABLE, "AnnData": anndata.AnnData(TABLE.T)}.get(name, tmp_path / name)
    counts = read_counts(source, spike_ins={"ERCC-00002": 10, "SIRV101": 20})
    assert (list(counts.genes), list(counts.cells)) == (list(CLEAN.index[:30]), list(CLEAN.columns))
    np.testing.assert_array_equal(np.vstack([counts.matrix.toarray(), counts.spike_counts]), CLEAN)
