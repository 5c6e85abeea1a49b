import pandas as pd
import pytest

from pyvalid import InputError, read_counts
from pyvalid.data.counts import Counts

CELLS = pd.DataFrame({"donor": [1] * 4 + [2] * 4, "visit": [*"aabbaabb"], "orig.ident": [*"ppqqrrss"]})
COUNTS = Counts.from_arrays([range(1, 9)], cells=[*"12345678"], cell_table=CELLS)


@pytest.mark.parametrize(
    ("sheet", "expected"),
    [
        ("donor,arm\n2,y\n1.0,x\n3,z\n", "xxxxyyyy"),
        (",Donor,arm\n1,2,y\n2,1,x\n", "xxxxyyyy"),
        ("donor,arm\n2,y\n1,x\n2,y\n", "xxxxyyyy"),
        ("visit,donor,arm\nb,2,z\na,2,y\na,1,w\nb,1,x\n", "wwxxyyzz"),
        ("library,donor,arm\ns,2,z\nr,2,y\np,1,w\nq,1,x\n", "wwxxyyzz"),
    ],
)
def test_a_sheet_is_joined_on_what_it_shares_with_the_cells(sheet, expected, saved):
    assert "".join(read_counts(COUNTS, cell_table=saved(sheet), batch="arm").batch) == expected


def test_a_donor_with_no_row_is_named_and_can_be_left_out(saved):
    said, sheet = [], saved("donor,age\n2,61\n")
    counts = read_counts(COUNTS, cell_table=sheet, where={"donor!=": 1}, tell=said.append)
    assert counts.cell_table["age"].tolist() == [61] * 4
    assert "no row for 'donor' '1'" in said[1]


@pytest.mark.parametrize(
    ("sheet", "cause"),
    [
        ("donor,arm\n1,x\n1,y\n2,y\n", "several rows for 'donor' '1'"),
        ("donor,visit,arm\n1,a,x\n2,b,y\n", "on 'donor' or on 'visit', and they disagree"),
        ("mouse,arm\n1,x\n2,y\n", "cannot be found in the cell table.*the cells' own: 'donor'"),
    ],
)
def test_a_sheet_that_fits_no_one_way_is_refused(sheet, cause, saved):
    with pytest.raises(InputError, match=cause):
        read_counts(COUNTS, cell_table=saved(sheet))
