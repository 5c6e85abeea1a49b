import numpy as np
import pandas as pd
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


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ({"donor": "101,107"}, "124"),
        ({"donor": "101, 107,"}, "124"),
        ({"donor": [101, 107]}, "124"),
        ({"donor!=": 101}, "23"),
        ({"donor !": " 101,107"}, "3"),
        ({"donor": "101,107", "type!": "B"}, "14"),
        ({"type": "T, naive"}, "1"),
        ({"type": "B,T, naive"}, "12"),
        ({"type": "T,B"}, "24"),
        ({"ok!": "a"}, "12"),
    ],
)
def test_where_takes_several_values_or_leaves_some_out(where, kept, annotated):
    annotated.obs = annotated.obs.assign(donor=[101, 107, 1015, 101], type=["T, naive", "B", "naive", "T"])
    annotated.obs["ok!"] = annotated.obs["kind"]
    assert list(read_counts(annotated, where=where).cells) == [f"c{number}" for number in kept]


@pytest.mark.parametrize("key", ["batch", "batch!="])
def test_a_misspelt_value_is_refused_even_among_good_ones(key, annotated):
    with pytest.raises(InputError, match="No cell has batch=3"):
        read_counts(annotated, where={key: "1,3"})


@pytest.fixture(params=["text", "category"])
def labelled(request, annotated, saved):
    """Read with a column of labels, from a table or from the AnnData itself."""

    def read(labels, **options):
        if request.param == "text":
            rows = [f"c{number};{label}" for number, label in enumerate(labels, 1)]
            return read_counts(annotated, cell_table=saved("\n".join(["cell;run", *rows])), **options)
        annotated.obs["run"] = pd.Categorical(labels)
        return read_counts(annotated, **options)

    return read


def test_a_whole_number_is_one_label_however_it_is_written(labelled):
    assert labelled(["2", "2.0", "2.00", "pilot"], batch="run").batch.tolist() == ["2", "2", "2", "pilot"]
    assert list(labelled(["2", "2.0", "3", "3"], where={"run": "2.0"}).cells) == ["c1", "c2"]


def test_a_padded_decimal_is_a_label_of_its_own_only_in_a_numbering(labelled):
    assert len(labelled(["1.1", "1.9", "1.10", "1.1"], batch="run").batches) == 3
    with pytest.raises(InputError, match="both '0.5' and '0.50'"):
        labelled(["0.5", "0.50", "1", "1"], batch="run")


@pytest.mark.parametrize("missing", ["NA", "nan", "#N/A", "<NA>", "NULL", "n.a.", "NA ", " ", "#VALUE!"])
def test_a_missing_label_is_not_a_batch(missing, labelled):
    with pytest.raises(InputError, match="no value for 1 cell: 'c2'"):
        labelled(["a", missing, "b", "b"], batch="run")
    assert len(labelled(["a", missing, "b", "b"], batch="run", where={"run": "a,b"}).cells) == 3


def test_labels_that_differ_in_leading_zeros_get_a_warning(labelled):
    said = []
    labelled(["p01", "p1", "p10", "p100"], batch="run", tell=said.append)
    assert said == ["Warning: Column 'run' has labels that look alike but count as different: 'p01', 'p1'."]


def test_one_odd_entry_among_numbers_gets_a_warning(labelled):
    said = []
    labelled(["31", "45", "about 60", "72"], batch="run", tell=said.append)
    assert said == ["Warning: Column 'run' holds numbers, but also 'about 60'."]
