import numpy as np
import pandas as pd
import pytest

from pyvalid.study.design.matrix import Design
from pyvalid.study.design.samples import Study, size_factor_column
from pyvalid.support.errors import InputError

TABLE = (
    pd.DataFrame(
        {
            "donor": [*"abcdef"],
            "pair": [*"abcabc"],
            "partly": [*"abcabd"],
            "arm": [*"xxxyyy"],
            "dose": ["low", "none", "high"] * 2,
            "age": [20, 31, 45, 52, 60, 71],
            "sex": [*"fmfmfm"],
            "site": [1, 1, 1, 2, 2, 2],
        }
    )
    .loc[np.repeat(range(6), 3)]
    .reset_index(drop=True)
    .assign(phase=[*"GSM"] * 6)
)


def design(subject="donor", condition="arm", **options):
    return Study.of(TABLE, subject=subject, condition=condition, **options).arrange().design


@pytest.mark.parametrize(("subject", "freedom"), [("donor", (4,)), ("pair", (2, 2)), ("partly", (1, 3))])
def test_pairing_is_recognised(subject, freedom):
    assert design(subject).freedom == freedom


def test_one_pair_cannot_show_a_subject_effect():
    assert Design.of([*"abcade"], [*"xxxyyy"]).effects == ("sample",)


def test_levels_are_exchangeable_whatever_the_reference():
    first, second = design(condition="dose"), design(condition="dose", reference="none")
    assert (first.levels, second.levels) == (("high", "low", "none"), ("none", "high", "low"))
    assert first.matrix @ first.correlation @ first.matrix.T == pytest.approx(
        second.matrix @ second.correlation @ second.matrix.T
    )
    assert second.profiles[second.values.astype(int)] == pytest.approx(second.matrix)


def test_a_number_is_a_quantity_unless_it_has_two_values_or_a_reference():
    usual, decade = design(condition="age"), design(condition="age", per=10)
    assert (usual.per, usual.levels) == (34, ("low age", "high age"))
    assert np.ptp(decade.matrix[:, 1]) == pytest.approx(5.1)
    assert usual.matrix @ usual.correlation @ usual.matrix.T == pytest.approx(
        decade.matrix @ decade.correlation @ decade.matrix.T
    )
    assert design(condition="site").levels == ("1", "2")
    assert design(condition="age", reference=45).levels[:2] == ("45", "20")


@pytest.mark.parametrize("formula", ["scale", "Treatment", "orig.ident", "`orig.ident`", "scale(age)", "poly(age, 1)"])
def test_a_formula_reads_columns_that_are_named_like_functions_or_passed_to_them(formula):
    table = TABLE.assign(**dict.fromkeys(["scale", "Treatment", "orig.ident"], TABLE["age"]))
    found = Study.of(table, subject="donor", condition="arm", adjust=formula).arrange().design
    assert found.matrix == pytest.approx(design(adjust="age").matrix)


def test_a_formula_gives_centred_columns():
    adjusted = design(adjust="sex + np.log(age)")
    assert adjusted.coefficients.tolist() == ["intercept", "y against x", "sex[T.m]", "log(age)"]
    assert adjusted.matrix.mean(axis=0) == pytest.approx([1, 0, 0, 0])
    assert Design.from_description(adjusted.describe()).matrix == pytest.approx(adjusted.matrix)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"adjust": "sex + C(site)"}, r"arm is confounded with 'C\(site\)"),
        ({"adjust": "donor"}, "arm is confounded with 'donor"),
        ({"adjust": "phase"}, "'phase' varies within a sample: the cells of 'a' have 'G', 'S', 'M'"),
        ({"adjust": "sex +"}, "must be a formula"),
        ({"adjust": "age ~ sex"}, "more than one part"),
        ({"adjust": "height"}, "no column 'height'"),
        ({"adjust": "np.log(age - 31)"}, "not a finite number"),
        ({"reference": "z"}, "the levels of 'arm' are 'x', 'y'"),
        ({"per": 2}, "for a numeric condition"),
        ({"condition": "age", "per": 0}, "positive number"),
    ],
)
def test_a_bad_design_is_refused_with_its_cause(options, message):
    with pytest.raises(InputError, match=message):
        design(**options)


def test_small_samples_and_then_small_levels_are_left_out():
    study, cells = Study.of(TABLE, subject="donor", condition="dose"), np.arange(18) != 1
    arranged = study.arrange(cells, min_cells=3, min_subjects=2)
    assert arranged.design.levels == ("high", "none")
    assert (arranged.sample >= 0).tolist() == (TABLE["dose"] != "low").tolist()
    assert "'a, low'" in arranged.notes[0] and "low has 1" in arranged.notes[1]
    with pytest.raises(InputError, match="high has 1"):
        study.arrange(np.arange(18) != 7, min_cells=3, min_subjects=2)


def test_relabellings_are_new_and_keep_the_structure():
    rng, real = np.random.default_rng(0), Design.of(range(8), [*"xxxxyyyy"])
    others = real.relabellings(100, rng)
    assert len(others) == 34 and others[0].values @ real.values == 2
    paired = design("pair")
    assert [each.freedom for each in paired.relabellings(100, rng)] == [paired.freedom] * 3


def test_size_factors_must_be_positive():
    with pytest.raises(InputError, match="'k' is -0.2 for '1'"):
        size_factor_column(pd.DataFrame({"k": [1, -0.2]}), "k")
