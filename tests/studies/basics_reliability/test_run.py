import json

import pandas as pd
import pytest

from pyvalid.studies.basics_reliability.experiments import Size
from pyvalid.studies.basics_reliability.run import reproduce
from tests.conjugate import QUIET


@pytest.mark.parametrize("engine", ["gibbs", pytest.param("basics", marks=[pytest.mark.basics, pytest.mark.long])])
def test_every_figure_is_written_and_two_simulations_prove_nothing(engine, tmp_path):
    reproduce(engine=engine, quick=True, size=Size(1, 2, 1, 2), **QUIET).save(tmp_path / "out")
    figures = {file.stem for file in (tmp_path / "out").glob("*.png")}
    assert figures == {"theta", *(f"fig{number}" for number in range(1, 9))}
    assert len(pd.read_csv(tmp_path / "out/table1.csv")) == 2 * 4 * 3
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["failed_fits"] == 0
    assert len(summary["theta"]) == (2 if engine == "gibbs" else 4)
    assert not summary["theta_explained_by_preprocessing"]
