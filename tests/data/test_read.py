import numpy as np
import pandas as pd
import pytest

from pyvalid import InputError, read_counts


def test_spike_ins_are_matched_by_name_and_ercc1_is_a_gene(frame):
    counts = read_counts(frame, spike_ins={"ERCC-00099": 5, "ERCC-00003": 12.5, "ERCC-00002": 100})
    assert list(counts.genes) == ["Actb", "ERCC1", "Sox2"]
    assert list(counts.molecules.items()) == [("ERCC-00002", 100), ("ERCC-00003", 12.5)]
    assert counts.spike_counts.tolist() == [[7, 8, 9, 6], [1, 0, 2, 3]]


@pytest.mark.parametrize("spelling", ["ERCC-", "ERCC.", "ercc_", "gSpikein-ERCC-"])
def test_ercc_rows_are_never_genes(spelling, frame):
    frame = frame.rename(index=lambda name: name.replace("ERCC-", spelling))
    with pytest.raises(InputError, match=r"2 spike-ins .* unknown amounts.*`no_spikes=True`"):
        read_counts(frame)
    assert str(read_counts(frame, no_spikes=True)) == "3 genes, 4 cells, 0 spike-ins, 1 batch"
    lines = []
    assert str(read_counts(frame, spike_ins={"ERCC-00002": 9}, tell=lines.append)).startswith("3 genes, 4 cells, 1 sp")
    assert lines == [f"Left out 1 spike-in with no molecules given: '{spelling}00003'."]


@pytest.mark.parametrize("turned", [False, True])
def test_spike_ins_from_a_second_table_with_cells_in_another_order(turned, frame, molecules):
    spikes = frame.iloc[3:, ::-1].assign(extra=1)
    counts = read_counts(frame[:3], spike_counts=spikes.T if turned else spikes, spike_ins=molecules)
    assert counts.difference(read_counts(frame, spike_ins=molecules)) is None


def test_a_second_table_must_have_every_cell_and_no_row_of_the_first(frame, molecules):
    with pytest.raises(InputError, match="cannot be found in the spike-in counts: 'c1'"):
        read_counts(frame[:3], spike_counts=frame.iloc[3:, 1:], spike_ins=molecules)
    with pytest.raises(InputError, match=r"Duplicate spike-in names .*'ERCC-00002'"):
        read_counts(frame, spike_counts=frame[3:], spike_ins=molecules)


@pytest.mark.parametrize(
    ("genes", "cells", "options"),
    [
        (["a", "b", "ERCC-00002"], ["x", "y"], {"no_spikes": True}),
        (["a", "b", "RNA_1"], ["x", "y"], {"spike_ins": {"RNA_1": 3}}),
        (["a", "b", "c"], ["x", "y"], {"cell_table": pd.DataFrame({"cell": ["y", "x"], "plate": [1, 2]})}),
        (["a", "b", "c"], ["AAACCCAAGGAGAGTA-1", "AAACGCTTCAGCCCAG-1"], {}),
        (["Actb", "Gapdh", "ENSMUSG00000033845"], ["x", "y"], {}),
    ],
)
def test_a_transposed_table_is_recognised_by_its_names(genes, cells, options):
    frame, lines = pd.DataFrame([[1, 2], [3, 4], [5, 6]], index=genes, columns=cells), []
    upright = read_counts(frame, **options)
    assert list(upright.cells) == cells
    assert read_counts(frame.T, tell=lines.append, **options).difference(upright) is None
    assert "swapped" in lines[0]


def test_transpose_states_what_names_cannot(frame):
    assert list(read_counts(frame[1:3].T).cells) == ["ERCC1", "Sox2"]
    assert list(read_counts(frame[1:3].T, transpose=True).genes) == ["ERCC1", "Sox2"]
    with pytest.raises(InputError, match="Leave out `transpose=True`"):
        read_counts(frame, transpose=True)


@pytest.mark.parametrize("row", ["Sox2", "ERCC-00003"])
@pytest.mark.parametrize(
    ("value", "cause"), [(-1, "negative"), (0.5, "normalised"), (np.nan, "missing"), (2.0**31, "limit")]
)
def test_a_bad_value_is_named_with_its_place(row, value, cause, frame, molecules):
    frame = frame.astype(float)
    frame.loc[row, "c3"] = value
    with pytest.raises(InputError, match=cause) as refusal:
        read_counts(frame, spike_ins=molecules)
    assert f"gene {row!r}" in str(refusal.value)
    assert "cell 'c3'" in str(refusal.value)


def test_a_count_of_ten_million_is_exact(frame):
    frame.iloc[0, 0] = 10**7 + 1
    assert read_counts(frame[:3]).matrix[0, 0] == 10**7 + 1


def test_data_frames_with_a_name_column_or_sparse_columns(frame):
    expected = read_counts(frame[:3])
    assert read_counts(frame[:3].reset_index()).difference(expected) is None
    assert read_counts(frame[:3].astype(pd.SparseDtype(int, 0))).difference(expected) is None
    assert read_counts(frame[:3].assign(note="x", variable=True)).difference(expected) is None
    assert read_counts(frame[:3].assign(gene=frame.index[:3]).reset_index(drop=True)).difference(expected) is None
    with pytest.raises(InputError, match="'c5' .* text among its numbers, such as 'n.d.' for 'Sox2'"):
        read_counts(frame[:3].assign(c5=["1", "2", "n.d."]))


def test_counts_come_back_unchanged_and_take_options(annotated):
    counts = read_counts(annotated, batch="kind")
    assert read_counts(counts) is counts
    chosen = read_counts(counts, where={"kind": "b"}, batch="batch", no_spikes=True)
    assert (list(chosen.cells), chosen.batch.tolist(), chosen.has_spikes) == (["c3", "c4"], ["1", "2"], False)
    relisted = read_counts(counts, spike_ins={"ERCC-00003": 4})
    assert relisted.molecules.to_dict() == {"ERCC-00003": 4}
    assert relisted.batch.tolist() == ["a", "a", "b", "b"]


@pytest.mark.parametrize(
    ("source", "cause"),
    [("absent.csv", "does not exist"), ("book.xlsx", "spreadsheet"), (np.ones((2, 2)), "type ndarray")],
)
def test_sources_that_cannot_be_read(source, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "book.xlsx").touch()
    with pytest.raises(InputError, match=cause):
        read_counts(source)


def test_a_second_table_need_not_have_the_first_ones_annotations(frame, molecules):
    counts = read_counts(frame[:3].assign(Length=900), spike_counts=frame[3:], spike_ins=molecules)
    assert counts.difference(read_counts(frame, spike_ins=molecules)) is None


@pytest.mark.parametrize("name", ["SIRV101", "SIRVome_SIRV3", "RNA_SPIKE_4", "spike-in 2"])
def test_other_spike_ins_are_never_genes(name, frame):
    frame = frame[:3].rename(index={"Sox2": name})
    assert list(read_counts(frame, no_spikes=True).genes) == ["Actb", "ERCC1"]
    assert len(read_counts(frame, keep=name).genes) == 3


@pytest.mark.parametrize(
    ("corner", "cells", "genes"),
    [
        ("Cell_Index", ["5051", "733", "9012"], ["Cd3e", "Cd4"]),
        ("barcode", ["p1_A1", "p1_A2", "p1_B1"], ["Cd3e", "Sell"]),
        ("", ["Cell 1", "Cell 2", "Cell 3"], ["Cd3e", "Sell"]),
    ],
)
def test_numbered_cells_are_recognised_on_either_axis(corner, cells, genes):
    frame = pd.DataFrame([[1, 2, 3], [4, 5, 6]], index=genes, columns=cells)
    for table in frame, frame.T:
        assert list(read_counts(table.rename_axis(corner)).cells) == cells


def test_a_corner_that_says_cell_needs_a_choice_if_nothing_else_tells():
    frame = pd.DataFrame([[1, 2], [4, 5]], index=pd.Index(["red", "blue"], name="cell"), columns=["Cd3e", "Sell"])
    with pytest.raises(InputError, match="`transpose=True` if each row is a cell"):
        read_counts(frame)
    assert list(read_counts(frame, transpose=True).cells) == ["red", "blue"]


def test_estimated_counts_are_rounded_on_request(saved):
    path = saved("gene,c1,c2,c3\nActb,12,2.125,0.4\nSox2,3.75,0,8\n")
    with pytest.raises(InputError, match="`round=True`"):
        read_counts(path)
    counts = read_counts(path, round=True)
    assert (counts.matrix.toarray().tolist(), counts.matrix.nnz) == ([[12, 2, 0], [4, 0, 8]], 4)


@pytest.mark.parametrize("scale", [lambda x: x, np.log1p, lambda x: np.log2(1 + x), lambda x: x - 0.2])
def test_rounding_does_not_make_counts_of_normalised_values(scale, frame):
    with pytest.raises(InputError, match="look (normalised|scaled)"):
        read_counts(scale(frame[:3] / frame[:3].sum() * 1e4), round=True)


@pytest.mark.parametrize(
    ("corner", "rows", "columns"),
    [("cell_id", ["7157", "672", "1956"], ["c1", "c2"]), ("well", ["A1", "A2", "B1"], ["Cd3e", "Sell"])],
)
def test_numbered_rows_that_could_be_genes_or_cells_need_a_choice(corner, rows, columns):
    with pytest.raises(InputError, match="which way round"):
        read_counts(pd.DataFrame([[1, 2], [4, 5], [0, 3]], pd.Index(rows, name=corner), columns))


def test_accessions_are_cells():
    frame = pd.DataFrame([[1, 2], [4, 5]], ["SRR1001", "SRR1002"], ["Cd3e", "Sell"])
    assert list(read_counts(frame).genes) == ["Cd3e", "Sell"]


@pytest.mark.parametrize("first", ["GeneA", "gene_b", "IDS"])
def test_a_gene_named_like_a_heading_does_not_make_a_header(first, saved):
    with pytest.raises(InputError, match="no header"):
        read_counts(saved(f"{first},3,50,7\nActb,4,9,0\n"))
    assert list(read_counts(saved("ORF,3,50,7\nYAL001C,4,9,0\n")).cells) == ["3", "50", "7"]


def test_the_first_cell_of_a_frame_without_names_is_not_taken_for_the_names():
    assert read_counts(pd.DataFrame({"sample_A": [3, 5], "sample_B": [1, 0]})).matrix.shape == (2, 2)


def test_a_sorted_frame_keeps_its_column_of_names():
    frame = pd.DataFrame({"c1": [9, 2, 5], "c2": [1, 0, 4], "symbol": ["Actb", "Sox2", "Klf4"]})
    assert list(read_counts(frame.sort_values("c1")).genes) == ["Sox2", "Klf4", "Actb"]


def test_spike_ins_from_zumis_are_matched(frame, molecules):
    counts = read_counts(frame.rename(index=lambda name: name.replace("ERCC-", "gERCC-")), spike_ins=molecules)
    assert counts.molecules.tolist() == [*molecules.values()]


@pytest.mark.parametrize("name", ["original_counts", "counts_RNA", "raw_data", "uncorrected"])
def test_a_layer_that_says_raw_in_other_words_rivals_x(name, annotated):
    annotated.layers["spliced_counts"] = annotated.X + 1
    assert len(read_counts(annotated).genes) == 3
    annotated.layers[name] = annotated.X + 1
    with pytest.raises(InputError, match="could both be the counts"):
        read_counts(annotated)
