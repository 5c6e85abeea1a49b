from pathlib import Path

import pytest

from pyvalid import InputError, read_counts

OBJECTS = Path(__file__).parent / "r_objects"  # Written by real R: see make.R there.


@pytest.mark.parametrize(
    "name",
    [
        *["sce.rds", "workspace.RData", "summarized.rds", "matrix.rds", "triplets.rds", "data_frame.rds"],
        *["cluttered.rds", "table.rds", "blank_axes.rds", "version_2.rds", "filtered_frame.rds", "wrapped.rds"],
        *["analysed.rds", "spikes_reordered.rds", "with_protein.rds", "tximport.rds"],
        *["antibodies_first.rds", "corrected_first.rds", "before_3_10.rds"],
    ],
)
def test_every_container_gives_the_same_counts(name):
    counts = read_counts(OBJECTS / name)
    assert list(counts.genes) == ["Gène", "'); q('"]
    assert list(counts.cells) == ["c1", "NA", "1e5"]
    assert counts.matrix.toarray().tolist() == [[1, 0, 3], [0, 4, 5]]


def test_spike_ins_and_columns_come_from_the_experiment():
    counts = read_counts(OBJECTS / "sce.rds", batch="plate", where={"day": [1, 3]})
    assert counts.molecules.to_dict() == {"RNA_1": 100, "RNA_2": 12.5}
    assert counts.spike_counts.tolist() == [[7, 9], [1, 2]]
    assert counts.batch.tolist() == ["b", "b"]
    assert counts.cell_table["note"].tolist() == ["x", "NA"]


def test_spike_ins_under_any_name_get_their_molecules_by_name_and_antibodies_are_not_spike_ins():
    said = []
    counts = read_counts(OBJECTS / "spikes_reordered.rds", tell=said.append)
    assert list(counts.molecules.items()) == [("RNA_1", 100), ("RNA_2", 12.5)]
    assert ["'added'" in said[0], "'ADT'" in said[1]] == [True, True]


def test_symbols_come_from_the_row_data():
    assert read_counts(OBJECTS / "with_protein.rds").symbols.tolist() == ["A", "B"]


def test_named_factors_and_run_lengths_are_columns():
    table = read_counts(OBJECTS / "cluttered.rds").cell_table.astype(object).fillna("?")
    assert table.to_dict("list") == {"named": ["v", "?", "u"], "runs": ["a", "a", "b"], "na_level": ["u", "?", "u"]}


@pytest.mark.parametrize(
    ("name", "layer", "cause"),
    [
        ("sce.rds", "logcounts", "normalised.*layer='counts'"),
        ("missing.rds", None, "'Gène' has no count in cell 'NA'"),
        ("delayed.rds", None, "class DelayedMatrix"),
        ("repeated.rds", None, "Duplicate cell names.*'c1'"),
        ("spikes_misnamed.rds", None, "'RNA_3'. are not those of its rows"),
        ("spikes_with_means.rds", None, "2 spike-ins .* of unknown amounts"),
        ("corrected_alone.rds", None, "no raw RNA counts"),
        ("unnamed_first.rds", None, "could both hold the raw counts"),
        ("two.rds", None, "holds 2 objects.*Choose one with `layer`"),
    ],
)
def test_refusals(name, layer, cause):
    with pytest.raises(InputError, match=cause):
        read_counts(OBJECTS / name, layer=layer)


def test_a_file_cut_short(tmp_path):
    (tmp_path / "sce.rds").write_bytes((OBJECTS / "sce.rds").read_bytes()[:500])
    with pytest.raises(InputError, match="as an R data file"):
        read_counts(tmp_path / "sce.rds")


def test_the_rna_is_read_where_the_main_experiment_is_corrected_values():
    counts = read_counts(OBJECTS / "corrected_first.rds", batch="plate")
    assert (counts.matrix.max(), counts.batch.tolist()) == (5, [*"bab"])
    assert counts.provenance.notes == ("Read the alternative experiment 'RNA', and not the main one, 'SCT'.",)


@pytest.mark.parametrize(
    ("name", "layer", "largest"),
    [
        ("corrected_first.rds", "SCT", 10),
        ("corrected_first.rds", "RNA/counts", 5),
        ("unnamed_first.rds", "RNA", 5),
        ("unnamed_first.rds", "counts", 10),
        ("two.rds", "b", 5),
        ("workspace.RData", "sce/counts", 5),
    ],
)
def test_layer_chooses_an_experiment_or_an_object(name, layer, largest):
    assert read_counts(OBJECTS / name, layer=layer).matrix.max() == largest


def test_an_experiment_from_before_bioconductor_3_10_keeps_its_spike_ins_apart_from_other_marked_genes():
    counts = read_counts(OBJECTS / "before_3_10.rds")
    assert counts.molecules.to_dict() == {"RNA_1": 100, "RNA_2": 12.5}
    assert counts.spike_counts.tolist() == [[7, 8, 9], [1, 0, 2]]


@pytest.mark.parametrize("name", ["svt.rds", "coo.rds"])
def test_the_matrices_of_sparse_array(name):
    counts = read_counts(OBJECTS / name)
    assert (list(counts.genes), list(counts.cells)) == (["Actb", "Sox2", "Nanog"], ["c1", "c2", "c3"])
    assert counts.matrix.toarray().tolist() == [[1, 0, 0], [0, 4, 0], [1, 7, 0]]
