from pathlib import Path

import pytest

from pyvalid import InputError, read_counts

OBJECTS = Path(__file__).parent / "r_objects"  # Written by real SeuratObject 4 and 5: see make_seurat.R there.


@pytest.mark.parametrize("name", ["seurat_4.rds", "seurat_5.rds", "seurat_split.rds"])
def test_the_rna_counts_are_read_although_sct_is_active(name, frame, molecules):
    counts = read_counts(OBJECTS / name, spike_ins=molecules, batch="donor")
    assert (list(counts.genes), list(counts.cells)) == (["Actb", "Sox2", "Nanog"], ["c1", "c2", "c3", "c4"])
    assert counts.matrix.toarray().tolist() == [[1, 0, 3, 9], [0, 4, 5, 0], [2, 2, 0, 1]]
    assert counts.spike_counts.tolist() == frame[3:].to_numpy().tolist()
    assert counts.batch.tolist() == [*"baba"]
    assert (counts.cell_table["ident"].tolist(), counts.symbols.tolist()) == ([*"TTBB"], [*"ASN"])


@pytest.mark.parametrize("name", ["seurat_4.rds", "seurat_split.rds"])
def test_layer_chooses_an_assay_or_a_layer(name):
    assert read_counts(OBJECTS / name, layer="SCT", no_spikes=True).matrix.max() == 18
    assert read_counts(OBJECTS / name, layer="RNA/counts", no_spikes=True).matrix.max() == 9
    with pytest.raises(InputError, match="not whole numbers.*`layer='counts'`"):
        read_counts(OBJECTS / name, layer="data", no_spikes=True)


def test_merged_layers_with_different_genes_are_joined_by_name():
    counts = read_counts(OBJECTS / "seurat_merged.rds")
    assert counts.matrix.toarray().tolist() == [[1, 0, 3, 9], [0, 4, 0, 0], [2, 2, 0, 1]]


def test_corrected_counts_are_never_the_default():
    with pytest.raises(InputError, match="no assay called 'RNA', only 'SCT'"):
        read_counts(OBJECTS / "seurat_corrected.rds")
