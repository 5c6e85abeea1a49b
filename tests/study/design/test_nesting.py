from itertools import product

import numpy as np
import pandas as pd
import pytest

from pyvalid.study.design.nesting import find_nesting

CELLS = pd.DataFrame(product(range(8), range(2), [*"BT"], range(5)), columns=["who", "part", "cell_type", "cell"])
WHO = "d" + CELLS["who"].astype(str)
LIBRARY = WHO + "_" + CELLS["part"].astype(str)
BASE = pd.DataFrame(
    {
        "arm": CELLS["who"] // 4,
        "sex": CELLS["who"] % 2,
        "cell_type": CELLS["cell_type"],
        "total": np.arange(len(CELLS)),
        "Phase": CELLS["cell"] % 3,
    }
)


@pytest.mark.parametrize(
    ("name", "values", "is_sample"),
    [
        ("orig.ident", LIBRARY, True),
        ("GSM", 2 * CELLS["who"] + CELLS["part"], True),
        ("timePoint", CELLS["part"], True),
        ("brain_region", CELLS["part"], True),
        ("treatment_phase", CELLS["part"], True),
        ("days", 7 * CELLS["part"], True),
        ("time", CELLS["part"] / 2, True),
        ("latent_time", np.arange(len(CELLS)) % 20 / 20, False),
        ("lane", CELLS["part"], False),
        ("pseudobulk", WHO + CELLS["cell_type"], False),
        ("clonotype", LIBRARY, False),
    ],
)
def test_columns_that_divide_a_subject_into_samples(name, values, is_sample):
    found = find_nesting(BASE.assign(donor=WHO, **{name: values}), "donor", ["arm"], [])
    assert found == ("donor", (name,) * is_sample, ())


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *((name, CELLS["who"]) for name in ("Mouse.ID", "patientid", "SubjID", "case_id")),
        ("x", WHO),
        ("cell_line", "iPS" + CELLS["who"].astype(str)),
    ],
)
def test_donors_above_the_subjects_take_their_place(name, values):
    table = BASE.assign(library=LIBRARY, donor_age=CELLS["who"] // 2 + 30, **{name: values})
    found = find_nesting(table, "library", ["arm"], [])
    assert found[:2] == (name, ("library",)) and f"come from 8 of {name!r}" in found.notes[0]
    assert find_nesting(table, "library", ["arm"], [name]).subject == "library"


@pytest.mark.parametrize(("subject", "name"), [("mouse", "cage"), ("sample", "cage"), ("patient", "tnm")])
def test_another_grouping_is_only_pointed_out(subject, name):
    table = BASE.assign(**{subject: WHO, name: "T" + (CELLS["who"] // 2).astype(str)})
    found = find_nesting(table, subject, ["arm"], [])
    assert found.subject == subject and found.notes[0].startswith(f"{name!r} groups the subjects")


def test_a_batch_that_is_adjusted_for_divides_the_subjects_that_span_it():
    table = BASE.assign(donor=WHO, batch=CELLS["part"])
    assert [find_nesting(table, "donor", ["arm"], adjusted).samples for adjusted in ([], ["batch"])] == [(), ("batch",)]
