import pytest

from pyvalid.study.design.contrasts import contrast_weights
from pyvalid.support.errors import InputError

LEVELS = ["A", "B", "C", "A-B", "non-targeting", "IFN (10 ng/ml)", "2", "10", "CD4+"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("B - C", {"B": 1, "C": -1}),
        ("B-C", {"B": 1, "C": -1}),
        ("B vs C", {"B": 1, "C": -1}),
        ("(A + B)/2 - C", {"A": 0.5, "B": 0.5, "C": -1}),
        ("-C + 1/2*A + B * .5", {"A": 0.5, "B": 0.5, "C": -1}),
        ("(A - B) - (C - B)", {"A": 1, "C": -1}),
        ("A-B - non-targeting", {"A-B": 1, "non-targeting": -1}),
        ("`A`-`B`", {"A": 1, "B": -1}),
        ("IFN (10 ng/ml) - CD4+", {"IFN (10 ng/ml)": 1, "CD4+": -1}),
        ("10 - (2 + A)/2", {"10": 1, "2": -0.5, "A": -0.5}),
    ],
)
def test_levels_are_found_whatever_their_names_hold(text, expected):
    assert contrast_weights(text, LEVELS) == expected


@pytest.mark.parametrize("text", ["B", "A + B - C", "A - A", "(A - B", "(A - B)/0", ""])
def test_what_is_no_difference_is_refused(text):
    with pytest.raises(InputError, match="weights sum to 0"):
        contrast_weights(text, LEVELS)


def test_an_unknown_level_is_named():
    with pytest.raises(InputError, match="'Cx' does not start with a level"):
        contrast_weights("B - Cx", LEVELS)
