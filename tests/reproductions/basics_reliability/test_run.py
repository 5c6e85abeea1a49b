import json

import pandas as pd
import pytest

from pyvalid.reproductions.basics_reliability.between_runs import run_twice, spread_table
from pyvalid.reproductions.basics_reliability.experiments import Size
from pyvalid.reproductions.basics_reliability.run import reproduce
from tests.conjugate import QUIET


@pytest.mark.parametrize("engine", ["gibbs", pytest.param("basics", marks=[pytest.mark.basics, pytest.mark.long])])
def test_every_figure_is_written_and_two_simulations_prove_nothing(engine, tmp_path):
    reproduce(engine=engine, quick=True, size=Size(1, 2, 1, 2, 2, 1), **QUIET).save(tmp_path / "out")
    figures = {file.stem for file in (tmp_path / "out").glob("*.png")}
    assert figures == {"theta", *(f"fig{number}" for number in range(1, 9))}
    assert len(pd.read_csv(tmp_path / "out/table1.csv")) == 2 * 4 * 3
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["failed_fits"] == 0
    assert len(summary["theta"]) == (2 if engine == "gibbs" else 4)
    assert not summary["theta_explained_by_preprocessing"]
    assert (summary["spread_explained_by_stale_design"] is None) == (engine == "gibbs")


def test_runs_of_an_exact_sampler_differ_by_their_monte_carlo_error():
    """Over about 190 genes the ratio has an sd near 0.06."""
    runs = run_twice("gibbs", False, 2, {"chains": 1, "draws": 1_000, **QUIET})
    row = spread_table({("gibbs", "no regression"): runs}).iloc[0]
    assert row["spread_sd"] / row["monte_carlo_sd"] == pytest.approx(1, abs=0.3)
