from datetime import datetime

import openpyxl
import pytest

from pyvalid import InputError, read_counts

COUNTS = [["gene", "c1", 2], ["Actb", 1, 0], ["Sox2", 4.0, 1200]]


@pytest.fixture
def book(tmp_path):
    def save(name="book.xlsx", **sheets):
        workbook = openpyxl.Workbook()  # Its first sheet stays empty.
        for title, rows in sheets.items():
            sheet = workbook.create_sheet(title)
            for row in rows:
                sheet.append(row)
        workbook.save(tmp_path / name)
        return tmp_path / name

    return save


def test_counts_and_cells_below_a_title_and_beside_a_margin(book):
    path = book(notes=[["Read me"]], counts=[["Table S2"], [], *([None, *row] for row in COUNTS)])
    counts = read_counts(path, cell_table=book("cells.xlsx", cells=[["cell", "plate"], [2, 1], ["c1", 2.5]]))
    assert (list(counts.cells), counts.matrix.toarray().tolist()) == (["c1", "2"], [[1, 0], [4, 1200]])
    assert counts.cell_table["plate"].tolist() == [2.5, 1]


def test_several_sheets_need_a_choice(book):
    path = book(notes=[["Raw counts"], ["of run 7"]], tpm=COUNTS[:2], counts=COUNTS)
    with pytest.raises(InputError, match="several sheets: 'tpm', 'counts'"):
        read_counts(path)
    with pytest.raises(InputError, match="no sheet called 'Counts'"):
        read_counts(path, layer="Counts")
    assert read_counts(path, layer="counts").matrix.sum() == 1205


@pytest.mark.parametrize(
    ("rows", "cause"),
    [([[datetime(2020, 3, 1), 1, 2]] * 2, "made dates of gene symbols"), ([["Nanog", "=B2", 2]], "has no count")],
)
def test_what_a_spreadsheet_did_to_the_table_is_named(rows, cause, book):
    with pytest.raises(InputError, match=cause):
        read_counts(book(counts=COUNTS + rows))
