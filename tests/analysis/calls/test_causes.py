import numpy as np
import pandas as pd
import pytest

import pyvalid
from pyvalid.analysis.calls.causes import summary
from pyvalid.study.cells import subset
from tests.together import DESIGN, Cells, names

SHARED, OWN, RARE = names(range(20)), names(range(20, 28)), names(range(28, 32))


@pytest.fixture(scope="module")
def data():
    """In B, 20 genes gain a program, 8 are noisier alone, and 4 are each very high in their own 1.5% of the cells."""
    cells = Cells(genes=150, cells=200)
    cells.add_program(range(20), 0, 0.8)
    cells.delta[np.ix_(cells.in_b, range(20, 28))] *= 5
    for gene in range(28, 32):
        cells.log_rate[cells.rng.choice(np.flatnonzero(cells.in_b), 12, replace=False), gene] += 3.5
    return cells.draw()


@pytest.fixture(scope="module")
def result(data):
    return pyvalid.compare(data, relabellings=0, **DESIGN)


def assert_causes(table):
    table = table[table["cause"] != ""]
    for genes, cause in [(SHARED, "program 1 (g"), (OWN, "own"), (RARE, "few cells")]:
        found = table["cause"].filter(genes)
        assert len(found) >= len(genes) / 2
        assert found.str.startswith(cause).mean() >= 0.85


@pytest.mark.parametrize("test", ["residual", "dispersion"])
def test_each_kind_of_change_gets_its_cause(result, test):
    table = result[test]
    assert_causes(table)
    assert ((table["cause"] != "") == table["call"].str.startswith("higher")).all()
    assert "cause" not in result["mean"]


def test_the_own_change_is_what_was_planted_in_each_gene_alone(result):
    table = result["residual"]
    assert table.loc[OWN, "own_change"].mean() == pytest.approx(np.log(5), abs=0.25)
    assert abs(table.loc[SHARED, "own_change"].mean()) < 0.35 < table.loc[SHARED, "difference"].mean() / 3
    assert (table.loc[OWN, "own_low"] > 0).all()
    assert (table.loc[OWN, "subjects_seen"] == 4).all()
    assert table.loc[RARE, "cells_seen"].dropna().between(8, 16).all()


def test_the_headline_groups_the_calls(result):
    shared = result["residual"]["cause"].str.startswith("program 1").sum()
    assert f"{shared} are program 1 (g" in result.page().headline


def test_a_saved_study_gives_the_causes_without_its_counts(result, tmp_path):
    again = pyvalid.compare(result.study.save(tmp_path / "study.nc"), relabellings=0)
    pd.testing.assert_frame_equal(again["residual"], result["residual"])


def test_a_subset_of_the_cells_gives_the_same_causes(data, monkeypatch):
    monkeypatch.setattr(subset, "MOST_CELLS", 1000)
    monkeypatch.setattr(subset, "_FEWEST_CELLS", 1000)
    result = pyvalid.compare(data, relabellings=0, **DESIGN)
    assert len(result.study.group().cells.sample) == 1000
    assert_causes(result["residual"])


def test_variable_gives_causes(data):
    found = pyvalid.variable(data, subject="donor", where={"condition": "B"}, percentile=0.75, progress=False)
    assert_causes(found.genes)
    assert set(found.genes.loc[found.lowly_variable, "cause"]) == {"own"}


def test_programs_of_different_groups_are_told_apart():
    calls = pd.DataFrame({"cause": ["program 1 (a)"] * 3 + ["own", ""], "group": list("TTBBB")})
    expected = "Of the calls, 2 are program 1 (a) of T, 1 is program 1 (a) of B, and 1 is the gene's own."
    assert summary(calls, "calls") == expected


def test_a_program_that_makes_its_cells_larger_is_still_the_cause():
    cells = Cells(genes=100)
    cells.log_rate -= cells.log_rate.mean(axis=1, keepdims=True) - 1.5  # Only the program sets a cell's size.
    cells.add_program(range(15), 0, 0.8)
    causes = pyvalid.compare(cells.draw(), relabellings=0, **DESIGN).called("residual")["cause"]
    assert causes.filter(names(range(15))).str.startswith("program 1").sum() >= 14
