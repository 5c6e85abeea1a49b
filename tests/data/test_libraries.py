import pickle

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

from pyvalid import InputError, open_counts, read_counts
from pyvalid.data.rules import checking

GENES = [f"G{number}" for number in range(12)]
BARCODES = [f"AAACCTGAGAAACC{end}-1" for end in ("AT", "GC", "TA", "GT")]


@pytest.fixture
def libraries(tmp_path):
    """Cell Ranger's folder, a file with its genes in reverse, and one that lacks G0. All have the same barcodes."""
    counts = np.random.default_rng(0).poisson(3, (3, 12, 4))
    folder = tmp_path / "a" / "outs" / "filtered_feature_bc_matrix"
    folder.mkdir(parents=True)
    io.mmwrite(folder / "matrix.mtx", sparse.coo_array(counts[0]))
    (folder / "features.tsv").write_text("".join(f"ID{gene}\t{gene}\n" for gene in GENES))
    (folder / "barcodes.tsv").write_text("\n".join(BARCODES))
    for name, own, rows in [("b", counts[1], slice(None, None, -1)), ("c", counts[2], slice(1, None))]:
        axes = {"obs": pd.DataFrame(index=BARCODES), "var": pd.DataFrame(index=GENES[rows])}
        anndata.AnnData(sparse.csr_matrix(own[rows].T), **axes).write_h5ad(tmp_path / f"{name}.h5ad")
    (tmp_path / "sheet.csv").write_text("donor,Path,age\nd1,a,30\nd2,b.h5ad,40\nd3,c.h5ad,30\n")
    return tmp_path / "sheet.csv", np.hstack(counts)


@pytest.mark.parametrize("streamed", [False, True])
def test_libraries_are_read_side_by_side_without_the_genes_that_one_lacks(libraries, streamed, monkeypatch):
    sheet, expected = libraries
    if streamed:
        monkeypatch.setattr(checking, "CHUNK_ENTRIES", 1)
    said = []
    stream = pickle.loads(pickle.dumps(open_counts(sheet, tell=said.append)))
    assert (stream.unread is not None) == streamed
    assert stream.read().matrix.toarray().tolist() == expected[1:].tolist()
    assert stream.select(cells=[1, 9, 11]).read().matrix.toarray().tolist() == expected[1:, [1, 9, 11]].tolist()
    assert stream.cell_table.loc[f"b_{BARCODES[0]}", ["donor", "age", "sample"]].tolist() == ["d2", 40, "b"]
    assert said[-1] == "Left out 1 gene that some samples never measured: 'G0'."


def test_a_gene_stays_if_the_cells_that_lack_it_are_left_out(libraries):
    sheet, expected = libraries
    assert read_counts(sheet, where={"donor!=": "d3"}).matrix.toarray().tolist() == expected[:, :8].tolist()


@pytest.mark.parametrize(
    ("paths", "cause"),
    [(["b.h5ad", "./b.h5ad"], "one library twice"), (["b.h5ad", "d"], "does not exist"), (["a", ""], "has no path")],
)
def test_a_bad_sheet_is_refused(libraries, paths, cause, monkeypatch):
    monkeypatch.chdir(libraries[0].parent)
    with pytest.raises(InputError, match=cause):
        read_counts(pd.DataFrame({"donor": ["x", "y"], "path": paths}))


def test_a_gene_called_path_makes_no_sheet(saved):
    assert read_counts(saved("cell,path,Act5C\nc1,3,4\nc2,0,1\n"), transpose=True).genes.tolist() == ["path", "Act5C"]


def test_unlike_spike_ins_are_refused_for_a_fit_and_otherwise_left_out(tmp_path):
    counts, said = np.random.default_rng(0).poisson(3, (4, 13)), []
    for name, spike in [("a", "ERCC-00002"), ("b", "ERCC-00003")]:
        anndata.AnnData(counts, var=pd.DataFrame(index=[*GENES, spike])).write_h5ad(tmp_path / f"{name}.h5ad")
    sheet = pd.DataFrame({"path": [tmp_path / "a.h5ad", tmp_path / "b.h5ad"]})
    with pytest.raises(InputError, match="spike-ins of 'b' are not those of 'a'"):
        open_counts(sheet)
    read = open_counts(sheet, need_molecules=False, tell=said.append).read()
    assert read.matrix.toarray().tolist() == np.tile(counts[:, :12].T, 2).tolist() and not read.has_spikes
    assert "so all were left out" in said[0]
