import gzip

import h5py
import pytest
from scipy import sparse

from pyvalid import InputError, read_counts

FILES = {
    "matrix.mtx": "%%MatrixMarket matrix coordinate integer general\n4 2 4\n1 1 5\n2 2 6\n3 1 7\n4 2 900\n",
    "features.tsv": "E1\tTBCE\tGene Expression\nE2\tTBCE\tGene Expression\nE3\tNA\tGene Expression\n"
    "CD3\tCD3\tAntibody Capture\n",
    "barcodes.tsv": "AAAC-1\nAAAG-1\n",
}


def write_folder(folder, prefix="", **changed):
    for name, text in FILES.items():
        text = changed.get(name.partition(".")[0], text)
        if text is not None:
            (folder / f"{prefix}{name}.gz").write_bytes(gzip.compress(text.encode()))
    return folder


@pytest.mark.parametrize("prefix", ["", "GSM1_"])
def test_shared_symbols_gain_their_ids_and_antibodies_are_left_out(prefix, tmp_path):
    lines = []
    counts = read_counts(write_folder(tmp_path, prefix), tell=lines.append)
    assert list(counts.genes) == ["TBCE_E1", "TBCE_E2", "NA"]
    assert counts.matrix.toarray().tolist() == [[5, 0], [0, 6], [7, 0]]
    assert "'CD3'" in lines[0]
    assert counts.gene_table["gene_ids"].tolist() == ["E1", "E2", "E3"]


def test_an_antibody_does_not_rename_its_gene(tmp_path):
    folder = write_folder(tmp_path, features=FILES["features.tsv"].replace("\tNA", "\tCD3"))
    assert read_counts(folder).genes[2] == "CD3"


def test_an_hdf5_file_needs_no_ids(tmp_path):
    matrix = sparse.csc_array([[1, 0], [0, 3], [2, 2]])
    with h5py.File(path := tmp_path / "bare.h5", "w") as file:
        parts = {name: getattr(matrix, name) for name in ["data", "indices", "indptr", "shape"]}
        file.create_group("matrix").update(parts | {"features/name": ["TBCE", "Actb", "TBCE"], "barcodes": ["x", "y"]})
    assert list(read_counts(path).genes) == ["TBCE_1", "Actb", "TBCE_3"]


@pytest.mark.parametrize(
    ("matrix", "cells", "genes"),
    [
        ("quants_mat.mtx", "quants_mat_rows.txt", "quants_mat_cols.txt"),
        ("cells_x_genes.mtx", "cells_x_genes.barcodes.txt", "cells_x_genes.genes.txt"),
    ],
)
def test_alevin_and_kallisto_have_a_row_for_each_cell(matrix, cells, genes, tmp_path):
    (tmp_path / matrix).write_text("%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 5\n1 2 2.75\n")
    (tmp_path / cells).write_text("x\ny\n")
    (tmp_path / genes).write_text("Actb\nSox2\n")
    assert read_counts(tmp_path, round=True).matrix.toarray().tolist() == [[5, 0], [3, 0]]


def test_several_matrices_in_a_folder_need_a_choice(tmp_path):
    write_folder(write_folder(tmp_path, "a_"), "b_", barcodes="x\ny\n")
    with pytest.raises(InputError, match="several matrices"):
        read_counts(tmp_path)
    assert list(read_counts(tmp_path / "b_matrix.mtx.gz").cells) == ["x", "y"]


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        ({"matrix": None}, "no matrix.mtx"),
        ({"barcodes": None}, "barcodes.tsv is missing"),
        ({"barcodes": "AAAC-1\n"}, "4 by 2, but there are names for 4 genes and 1 cells"),
        ({"matrix": FILES["matrix.mtx"][:-8]}, "cut short"),
        ({"matrix": FILES["matrix.mtx"].replace("4 2 4", f"4 2 {10**13}")}, "above zero would need"),
    ],
)
def test_an_incomplete_folder_is_refused(changed, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read_counts(write_folder(tmp_path, **changed))


def test_two_genomes_need_a_choice(tmp_path):
    path, matrix = tmp_path / "old.h5", sparse.csc_array([[1, 0, 2], [0, 3, 0]])
    with h5py.File(path, "w") as file:
        for genome in ["hg19", "mm10"]:
            parts = {name: getattr(matrix, name) for name in ["data", "indices", "indptr", "shape"]}
            parts |= {"genes": ["1", "2"], "gene_names": [f"{genome}_a", f"{genome}_b"], "barcodes": ["x", "y", "z"]}
            file.create_group(genome).update(parts)
    with pytest.raises(InputError, match="several genomes"):
        read_counts(path)
    counts = read_counts(path, layer="mm10")
    assert list(counts.genes) == ["mm10_a", "mm10_b"]
    assert (counts.matrix != matrix).nnz == 0
