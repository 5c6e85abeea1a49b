import numpy as np
import pytest

from pyvalid import InputError, read_counts

TABLE = "cell,plate,dose\nc4,01,2.5\nc3,1,NA\nother,1,0\nc2,1,0.5\nc1,01,0\n"


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        TABLE.removeprefix("cell,"),
        "Cells of run 7\n\n" + TABLE.replace(",", ";").replace(".", ","),
        "plate,dose,cell\n01,2.5,c4\n1,,c3\n1,0.5,c2\n01,0,c1\n",
    ],
)
def test_a_cell_table_is_joined_by_name(text, annotated, saved):
    counts = read_counts(annotated, cell_table=saved(text), batch="plate")
    assert counts.batch.tolist() == ["01", "1", "1", "01"]
    np.testing.assert_array_equal(counts.cell_table["dose"], [0, 0.5, np.nan, 2.5])
    assert list(counts.cell_table) == ["batch", "kind", "plate", "dose"]


@pytest.mark.parametrize("header", ["cell,kind", "kind", "My cells\ncell,kind"])
def test_a_table_of_one_column_replaces_the_files_own(header, annotated, saved):
    table = saved(f"{header}\nc1,None\nc2,x\nc3,1e5\nc4,x\n")
    assert read_counts(annotated, cell_table=table, batch="kind").batch.tolist() == ["None", "x", "1e5", "x"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TABLE.replace("c2", "C2"), "1 cell of the counts cannot be found in the cell table: 'c2'.*'C2'"),
        (TABLE.replace("other", "c1"), "Duplicate cell names in the cell table: 'c1'"),
        (TABLE.replace("dose", "plate"), "Duplicate column names in the cell table: 'plate'"),
        (TABLE.replace("c3,1", "c3,"), "'plate' has no value for 1 cell: 'c3'"),
        (TABLE.replace("plate", "Plate"), "no column 'plate'. Their columns are .*'Plate'"),
    ],
)
def test_faults_in_a_cell_table_are_named(text, cause, annotated, saved):
    with pytest.raises(InputError, match=cause):
        read_counts(annotated, cell_table=saved(text), batch="plate")


@pytest.mark.parametrize(
    "where",
    [
        {"batch": "1"},
        {"batch": 1},
        {"batch": "1.0"},
        {"dose": "0.10"},
        {"dose": 0.1},
        {"good": "TRUE"},
        {"kind": ["a", "b"], "good": True},
    ],
)
def test_where_matches_numbers_and_flags_however_they_are_typed(where, annotated):
    annotated.obs["dose"], annotated.obs["good"] = np.float32([0.1, 1, 0.1, np.nan]), [True, False, True, False]
    assert list(read_counts(annotated, where=where).cells) == ["c1", "c3"]


def test_where_that_matches_nothing_lists_the_values(annotated):
    with pytest.raises(InputError, match=r"No cell has kind=A. The values of 'kind' are 'a', 'b'"):
        read_counts(annotated, where={"kind": "A"})
    annotated.obs["same"] = annotated.obs["kind"]
    with pytest.raises(InputError, match="kind=a and same=b at once"):
        read_counts(annotated, where={"kind": "a", "same": "b"})


def test_labels_that_look_alike_get_a_warning(annotated):
    annotated.obs["medium"], lines = ["serum", "Serum", "2i", "2i"], []
    assert list(read_counts(annotated, where={"medium": "serum"}, tell=lines.append).cells) == ["c1"]
    assert lines[0].endswith("different: 'serum', 'Serum'.")
