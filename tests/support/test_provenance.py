import hashlib
import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import pyvalid
from pyvalid.cli import main
from pyvalid.report.page import Page
from pyvalid.report.result import Result
from pyvalid.support import provenance
from pyvalid.support.options import public
from pyvalid.support.threads import map_threads


class Plain(Result):
    def page(self):
        return Page(title="Plain", verdict=None, headline="Done.", advice="")


@public()
def analysed(source, *, seed=7, jobs=None, work=lambda: None, label=None):
    work()
    return Plain()


def summary_of(folder):
    return json.loads((folder / "summary.json").read_text())


def test_a_result_records_its_call_and_its_input_without_their_folder(tmp_path):
    (file := tmp_path / "counts.csv").write_bytes(b"gene,a\nx,1\n")
    result = analysed(
        str(file), jobs=1, label=pd.DataFrame({"name": ["Ada"]}), work=lambda: provenance.note(f"{file}!")
    )
    result.save(tmp_path / "out")
    assert summary_of(tmp_path / "out")["notes"] == ["counts.csv!"]
    assert summary_of(tmp_path / "out")["provenance"] == {
        "version": pyvalid.__version__,
        "command": "pyvalid.analysed(source='counts.csv', label=<DataFrame>, work=<<lambda>>)",
        "seed": 7,
        "inputs": [
            {
                "argument": "source",
                "name": "counts.csv",
                "bytes": 11,
                "sha256": hashlib.sha256(file.read_bytes()).hexdigest(),
            },
            {"argument": "label", "name": "<DataFrame>", "shape": [1, 1]},
        ],
        "made_from": [],
    }


def test_notes_come_from_threads_and_earlier_results_but_not_from_work_apart():
    def work():
        list(map_threads(lambda name: provenance.note(name, show=False), ["<a>", "b"], jobs=2))
        with provenance.apart():
            analysed(None, work=lambda: provenance.note("simulated"))

    first = analysed(None, seed=np.int64(3), work=work)
    later = analysed(first)
    assert sorted(later.provenance.notes) == ["<a>", "b"]
    assert [each["seed"] for each in later.provenance.made_from] == [3]
    assert "<li>&lt;a&gt;</li>" in later._repr_html_()
    assert analysed(None).provenance.notes == ()


@pytest.fixture
def doubtful(tmp_path):
    data = pyvalid.simulate(genes=25, cells=14, batches=2, spikes=0).to_anndata()
    data.obs["plate"] = ["p1"] * 7 + ["P1"] * 7
    data.X = data.X.multiply(np.arange(25) > 0).tocsr()
    data.write_h5ad(tmp_path / "counts.h5ad")
    return tmp_path / "counts.h5ad"


def test_quiet_loses_no_note_and_they_follow_a_fit_into_its_reports(doubtful, tmp_path):
    short = "--warmup 20 --draws 8 --chains 1 --seed 5".split()
    fitted = CliRunner().invoke(
        main, ["fit", str(doubtful), "--batch=plate", *short, "--quiet", f"--out={tmp_path}/f.nc"]
    )
    assert "labels that look alike" in fitted.stderr
    assert "Removed" not in fitted.stderr
    CliRunner().invoke(main, ["summary", f"{tmp_path}/f.nc", "--out", f"{tmp_path}/out"], catch_exceptions=False)
    summary, page = summary_of(tmp_path / "out"), (tmp_path / "out" / "report.html").read_text()
    for words in "labels that look alike", "Removed 1 gene":
        assert words in page
        assert any(words in note for note in summary["notes"])
    assert summary["provenance"]["command"] == "pyvalid summary f.nc"
    (earlier,) = summary["provenance"]["made_from"]
    assert earlier["command"] == "pyvalid fit counts.h5ad --batch plate --chains 1 --warmup 20 --draws 8 --seed 5"
    assert earlier["seed"] == 5
    assert earlier["command"] in page


def test_notes_of_counts_that_were_read_first_reach_the_result(doubtful):
    counts = pyvalid.read_counts(doubtful, batch="plate")
    (warning,) = analysed(counts).provenance.warnings
    assert "'p1', 'P1'" in warning
