import json

import pytest
from click.testing import CliRunner

from pyvalid.cli import main
from pyvalid.reproductions.vi_vs_mcmc import experiments as ways
from pyvalid.reproductions.vi_vs_mcmc.experiments import DefaultRuns
from pyvalid.reproductions.vi_vs_mcmc.result import ViStudy


def test_no_data_sets_is_refused(tmp_path):
    result = CliRunner().invoke(main, ["reproduce", "vi-vs-mcmc", "--datasets", "0", "--out", str(tmp_path / "out")])
    assert (result.exit_code, "at least 1" in result.stderr) == (2, True)


@pytest.mark.long
def test_the_defaults_choose_the_true_model_for_most_genes():
    found = ViStudy([], [DefaultRuns.of(seed, None) for seed in range(1000, 1010)], {})
    assert found.confusion.to_numpy().sum() == 2 * 300
    assert min(found.accuracy.values()) >= 0.85


@pytest.mark.long
def test_the_quick_study_writes_every_figure(tmp_path):
    assert CliRunner().invoke(main, ["reproduce", "vi-vs-mcmc", "--quick", "--out", str(tmp_path)]).exit_code == 0
    assert sorted(path.stem for path in tmp_path.glob("*.png")) == [f"fig{number}" for number in range(1, 10)]
    switches = json.loads((tmp_path / "summary.json").read_text())["switches"]
    assert switches[ways.REFERENCE]["down_log2_bias"] < switches[ways.BOTH]["down_log2_bias"]
