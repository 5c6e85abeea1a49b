import numpy as np
import pytest

import pyvalid
from pyvalid.analysis.calls import causes
from pyvalid.analysis.programs import pairs
from tests.together import Cells

OPTIONS = {"subject": "donor", "sims": 2, "splits": 0, "plan": False, "jobs": 1, "progress": False}


@pytest.fixture(scope="module")
def data():
    return Cells(genes=160).draw()


def test_planted_programs_pairs_and_causes_are_found(data):
    result = pyvalid.check_calls(data, **OPTIONS)
    table = result.tables["together"]
    assert "fail" not in set(table["verdict"])
    assert (table["found"] >= 0.7 * table["planted"]).iloc[:3].all()
    assert "The planted program was called in 2 of 2 trials" in str(result)
    assert f"false among all {table.loc['pairs', 'calls']:,} pairs" in str(result)


def test_faulty_pairs_and_causes_fail(data, monkeypatch):
    found = pairs.across_subjects

    def too_sure(*arguments, **options):
        return (estimate := found(*arguments, **options))._replace(scale=estimate.scale / 3)

    monkeypatch.setattr(pairs, "across_subjects", too_sure)
    monkeypatch.setattr(causes.Split, "program", lambda self, genes, high, low: np.full(len(genes), -1))
    table = pyvalid.check_calls(data, **OPTIONS).together
    assert table.loc[["pairs", "program causes"], "verdict"].tolist() == ["fail", "fail"]
