import json
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

import pyvalid
from pyvalid.checks.lists import nuts
from pyvalid.cli import main
from tests.checks.lists.conftest import DESIGN, GENES, counts_of
from tests.checks.validate.conftest import no_r  # noqa: F401
from tests.subjects import change, study

pytestmark = pytest.mark.usefixtures("no_r")


@pytest.fixture(autouse=True)
def few_genes(monkeypatch):
    monkeypatch.setattr(nuts, "_GENES", (6, 6))


@pytest.fixture(scope="module")
def saved(sound, tmp_path_factory):
    return sound.save(tmp_path_factory.mktemp("study") / "study.nc")


def test_the_command_passes_a_sound_saved_study_and_says_that_r_is_absent(saved, tmp_path):
    done = CliRunner().invoke(main, f"validate {saved} --strict --jobs 1 --out {tmp_path}/out".split())
    assert done.exit_code == 0, done.output
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    verdicts = {key: answer["verdict"] for key, answer in summary["questions"].items()}
    assert summary["called"] == pyvalid.compare(saved).tests["called"].to_dict()
    assert {verdicts[key] for key in ("nuts", "misfit", "priors", "labellings-mean", "labellings-residual")} == {"pass"}
    assert verdicts["basics"] is None and "needs the R package BASiCS" in summary["questions"]["basics"]["text"]
    assert verdicts["planted"] is not None and (tmp_path / "out" / "nuts-details.csv").exists()


@pytest.mark.long
def test_other_labellings_fail_only_the_list_whose_calls_are_chance():
    """The prior is made to take all subjects as alike in variability, though they are not."""
    fitted = pyvalid.fit_study(counts_of(dispersion_sd=1.0, dispersion_change=0.0), **DESIGN)
    group = fitted.group()
    alike = replace(group.priors, dispersion_scales=np.array([[-3.0, 0, 0]]), dispersion_spread=np.array([0.05]))
    faulty = replace(group, priors=alike, estimates=group.refitted(np.arange(GENES), priors=alike).estimates)
    result = pyvalid.validate(replace(fitted, groups={"all cells": faulty}), progress=False, jobs=1)
    assert [result.verdicts[f"labellings-{test}"] for test in ("mean", "residual")] == ["pass", "fail"]
    assert result.verdict == "fail" and "chance differences between subjects" in result.page().advice


@pytest.mark.long
@pytest.mark.parametrize(
    ("layout", "options"),
    [
        ({"conditions": [*"AB"] * 4, "subjects": [*"aabbccdd"], "sex": [*"ffffmmmm"]}, {"interaction": "sex"}),
        ({"conditions": [*"ABC"] * 3}, {"adjust": "size", "contrast": "B - C"}),
        ({"conditions": [*"ABCDEFGHIJKLMN"] * 2, "subjects": [*"a" * 14, *"b" * 14]}, {}),
    ],
    ids=["interaction", "covariate of cells", "screen"],
)
def test_nuts_follows_the_model_of_other_designs(layout, options):
    raised = change(60, range(8), np.array(layout["conditions"]) == "B", 1.5)
    result = pyvalid.validate(study(genes=60, cells=40, mean_change=raised, **layout), **DESIGN, **options)
    assert result.verdicts["nuts"] == "pass" and result.findings["nuts"].details["plain_gap"].max() < 0.01
    assert str(result.page())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (DESIGN | {"chains": 2}, "`chains` is for a fit of BASiCS"),
        (DESIGN | {"r_genes": 5}, "`r_genes` is for a fit of BASiCS"),
        ({"subject": "donor"}, "Give `condition`"),
        ({"efdr": 0.1}, "`efdr` is for a study's lists"),
    ],
)
def test_an_option_of_the_other_use_is_refused(options, message):
    with pytest.raises(pyvalid.InputError, match=message):
        pyvalid.validate(counts_of(), **options)


def test_check_calls_takes_a_saved_study(saved):
    options = {"sims": 2, "splits": 0, "plan": False, "jobs": 1, "progress": False}
    checked = pyvalid.check_calls(saved, **options)
    assert checked.trials.counts.matrix.sum() == counts_of().matrix.sum() and checked.blocks.at["mean", "power"] > 0.5
    with pytest.raises(pyvalid.InputError, match="Choose a `group`"):
        pyvalid.check_calls(saved, group="NK", **options)
