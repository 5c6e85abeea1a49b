"""The benchmark's own logic, on which every published figure rests."""

from importlib import import_module
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import sparse

from scripts.benchmarks import PARTS, planting, summary
from scripts.benchmarks.bench import Bench
from scripts.benchmarks.scoring import score, totals
from scripts.benchmarks.studies import Cells

SCRIPTS = Path(__file__).parents[1] / "scripts"


@pytest.fixture(scope="module")
def cells():
    """Four donors, of whom two have a real condition."""
    rng, donor = np.random.default_rng(0), np.repeat(list("abcd"), 300)
    counts = rng.negative_binomial(3, 3 / (3 + rng.uniform(3, 10, 60)), (len(donor), 60))
    obs = pd.DataFrame({"donor": donor, "condition": np.where(donor < "c", "sick", "well")}).rename(index="c{}".format)
    var = pd.DataFrame(index=[f"g{at}" for at in range(60)])
    return Cells("made up", "one type", anndata.AnnData(sparse.csr_matrix(counts), obs=obs, var=var))


def test_every_part_loads_and_says_what_it_measures(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    assert [part for part in PARTS if not (summary(part) and callable(import_module(PARTS[part]).measure))] == []


@pytest.mark.parametrize(("part", "message"), [("plant", "no part 'plant'"), ("planted:pig", "no case 'pig'")])
def test_a_misspelt_part_or_case_is_refused(part, message, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(SCRIPTS)
    result = CliRunner().invoke(import_module("benchmark").main, [str(tmp_path), part])
    assert result.exit_code == 2 and message in result.output


def test_a_call_in_the_wrong_direction_is_false():
    truth = pd.Series(["higher in A", "higher in A", "higher in B", "none", "none"], list("vwxyz"))
    calls = pd.Series(["withheld", "higher in A", "no call", "higher in B", "higher in A"], list("zyxwv"))
    table = totals([{"study": "one"} | score(calls, truth)], "study")
    assert table.loc["one", ["true", "false", "false_share", "found"]].tolist() == [1, 2, 2 / 3, 1 / 3]


def test_donors_are_never_split_by_their_real_condition(cells):
    donor = cells.data.obs["donor"]
    found = {"".join(donor[planting.split(cells, np.random.default_rng(seed))].unique()) for seed in range(40)}
    assert found == {"ac", "ad", "bc", "bd"}


@pytest.mark.parametrize("changed", ["mean", "delta"])
def test_the_truth_says_what_was_planted(cells, changed, tmp_path):
    bench = Bench(tmp_path, tmp_path, range(1))
    study = planting.means(cells, 0) if changed == "mean" else planting.variability(bench, cells, 0)
    sides = study.to_df().groupby(study.obs["condition"])
    moments = {"mean": sides.mean(), "delta": (sides.var() - sides.mean()) / sides.mean() ** 2}
    sign = study.var["truth"].map({"higher in A": -1, "none": 0, "higher in B": 1})
    assert (sign != 0).sum() == 6
    # With 600 cells a side, the error of either log ratio is under 0.15, and the least planted one is 0.69.
    for name, values in moments.items():
        change = np.log(values.loc["B"] / values.loc["A"])
        assert change[sign == 0].abs().mean() < 0.2
        assert (change * sign)[sign != 0].min() > 0.3 if name == changed else abs((change * sign).sum()) / 6 < 0.3
