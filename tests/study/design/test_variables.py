import numpy as np
import pandas as pd
import pytest

from pyvalid.study.design.samples import Study
from pyvalid.support.errors import InputError

AGES = [61, 64, 67, 70, 73, 90, 62, 65, 68, 71, 74, 90]


def study(name, values, **options):
    donors = pd.DataFrame({"donor": [f"d{number}" for number in range(12)], "arm": [*"xxxxxxyyyyyy"], name: values})
    return Study.of(donors.loc[np.repeat(range(12), 2)], subject="donor", **{"condition": "arm"} | options)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("batch", [1, 2, 3] * 4),
        ("b", [101.0, 205.0, 307.0] * 4),
        ("SeqRun", [1, 2, 3, 4, 5, 6, 7, 1, 2, 3, 4, 5]),
        ("thawed", [20240301, 20240302, 20240415, 20240416, 20240501, 20240502, 20240601] + [20240301] * 5),
        ("day", pd.to_datetime(["2024-03-01", "2024-03-02", "2024-03-09"] * 4)),
        ("age", ["3m", "18m", "24m"] * 4),
    ],
)
def test_codes_and_dates_are_labels(name, values):
    arranged = study(name, values, adjust=name).arrange()
    assert arranged.design.covariates.shape[1] == len(set(values)) - 1
    assert arranged.design.adjusted[0].startswith(f"{name} as {len(set(values))} labels")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("age", AGES),
        ("x", AGES),
        ("x", pd.Categorical(map(str, AGES))),
        ("donor_age", [f"{age}+" if age == 90 else str(age) for age in AGES]),
        ("development_stage", [f"{age}-year-old stage" for age in AGES]),
        ("library_size", AGES),
    ],
)
def test_measurements_are_quantities_however_they_are_stored(name, values):
    found = study(name, values, adjust=name).arrange().design
    assert found.covariates[name].tolist() == [AGES[int(donor[1:])] for donor in found.subjects]
    assert study(name, values, condition=name).levels is None


def test_a_formula_overrules_the_guess_and_the_reading_says_how():
    assert study("batch", [1, 2, 3] * 4, adjust="batch").arrange().design.adjusted == (
        "batch as 3 labels (for a line, write numeric(batch))",
    )
    assert study("batch", [1, 2, 3] * 4, adjust="numeric(batch)").arrange().design.covariates.shape[1] == 1
    assert study("age", [20, 30, 50] * 4, adjust="factor(age)").arrange().design.covariates.shape[1] == 2


def test_numbered_groups_are_levels_but_doses_are_a_quantity():
    assert study("group", [1, 2, 3] * 4, condition="group").levels == ["1", "2", "3"]
    assert study("group", [1, 2, 3] * 4, condition="group", per=1).levels is None
    assert study("drug", [0, 1, 10] * 4, condition="drug").levels is None


@pytest.mark.parametrize("options", [{"adjust": "log(bmi)"}, {"condition": "bmi"}])
def test_a_missing_value_names_its_subject_and_the_remedy(options):
    with pytest.raises(InputError, match="""no value for donor 'd2'.*`where={"donor!=": "d2"}`"""):
        study("bmi", [*AGES[:2], np.nan, *AGES[3:]], **options)


def test_a_word_among_numbers_does_not_make_labels_of_them():
    with pytest.raises(InputError, match="""holds 'unknown'.*`where={"age!=": "unknown"}`"""):
        study("age", [*map(str, AGES[:11]), "unknown"], adjust="age").arrange()
