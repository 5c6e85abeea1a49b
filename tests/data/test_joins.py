import pandas as pd
import pytest

from pyvalid import InputError, read_counts

COUNTS = pd.DataFrame([[5, 6, 70]], index=["Actb"], columns=["1", "2", "3"])


@pytest.mark.parametrize(
    "text",
    [
        ",cell,kind\n1,3,c\n2,1,a\n3,2,b\n",
        "row,kind,barcode\n1,c,3\n2,a,1\n3,b,2\n",
        "cell,rank,kind\n1,3,a\n2,1,b\n3,2,c\n",
        "well,copy,kind\n3,3,c\n1,1,a\n2,2,b\n",
    ],
)
def test_row_numbers_and_ranks_give_way_to_the_names(text, saved):
    assert read_counts(COUNTS, cell_table=saved(text), batch="kind").batch.tolist() == [*"abc"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (",well,kind\n1,3,c\n2,1,a\n3,2,b\n", "'number 1' and 'well' .* could both name the cells"),
        (",cell,kind\n2,3,c\n3,1,a\n1,2,b\n", "could both name"),
        ("cell,barcode,kind\n1,3,c\n2,1,a\n3,2,b\n", "could both name"),
        (",cell,kind\n1,3,c\n2,1,a\n3,9,b\n", "cannot be found in the cell table: '2'"),
    ],
)
def test_a_join_that_could_go_two_ways_is_refused(text, cause, saved):
    with pytest.raises(InputError, match=cause):
        read_counts(COUNTS, cell_table=saved(text))
