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


def test_a_gene_that_a_layer_lacks_is_left_out_and_not_read_as_zeros():
    counts = read_counts(OBJECTS / "seurat_merged.rds")
    assert (list(counts.genes), counts.matrix.toarray().tolist()) == (["Actb", "Nanog"], [[1, 0, 3, 9], [2, 2, 0, 1]])
    assert counts.provenance.notes == ("Left out 1 gene that some samples never measured: 'Sox2'.",)
    assert read_counts(OBJECTS / "seurat_merged.rds", layer="counts.1").matrix.shape == (3, 2)


def test_a_partly_joined_object_keeps_all_its_cells_or_says_which_it_lacks():
    counts = read_counts(OBJECTS / "seurat_partly_joined.rds")
    assert counts.matrix.toarray().tolist() == [[1, 0, 3, 9, 3, 9], [0, 4, 5, 0, 5, 0], [2, 2, 0, 1, 0, 1]]
    (warning,) = read_counts(OBJECTS / "seurat_layer_lost.rds").provenance.warnings
    assert "lacks 2 cells of the object: 'c5', 'c6'" in warning


@pytest.mark.parametrize("name", ["seurat_renamed.rds", "seurat_two_versions.rds", "seurat_read10x.rds"])
def test_the_genes_are_found_beside_antibodies_and_other_versions_of_the_counts(name):
    assert read_counts(OBJECTS / name).matrix.toarray().tolist() == [[1, 0, 3, 9], [0, 4, 5, 0], [2, 2, 0, 1]]


def test_dates_and_times_are_labels():
    table = read_counts(OBJECTS / "seurat_renamed.rds").cell_table.fillna("?")
    assert table["day"].tolist() == ["2024-03-01", "2024-03-01", "?", "1969-12-31"]
    assert table["time"].tolist()[:3] == ["2024-03-01 23:30:00", "2024-07-01 00:00:00", "?"]


@pytest.mark.parametrize("name", ["seurat_corrected.rds", "seurat_no_rna.rds"])
def test_corrected_counts_and_antibodies_are_never_the_default(name):
    with pytest.raises(InputError, match="no raw RNA counts in the Seurat object"):
        read_counts(OBJECTS / name)
