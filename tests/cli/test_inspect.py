import json

import click
import pytest
from click.testing import CliRunner

from pyvalid.cli import main
from pyvalid.cli.data_options import data_options
from pyvalid.cli.options import given
from pyvalid.data.options import DataOptions

COUNTS = "gene,c1,c2,c3\nActb,1,0,3\nSox2,0,0,0\nERCC-00002,70,80,90\n"


@pytest.fixture
def inspect(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cells.csv").write_text("cell,batch\nc1,1\nc2,2\nc3,1\n")
    (tmp_path / "ercc.txt").write_text("ERCC ID\tconcentration in Mix 1 (attomoles/ul)\nERCC-00002\t100\n")

    def run(arguments, counts=COUNTS):
        (tmp_path / "counts.csv").write_text(counts)
        return CliRunner().invoke(main, ["inspect", *arguments.split()], catch_exceptions=False)

    return run


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--batch batch", [2, 3, 1, 2, 4]),
        ("--where batch=1 --no-spikes --no-filter", [2, 2, 0, 1, 4]),
        ("--where batch=1,2 --round", [2, 3, 1, 1, 4]),
        ("--where batch!=1 --leave-out Sox2 --keep c2", [1, 1, 1, 1, 0]),
    ],
)
def test_json_gives_the_sizes_before_filtering(options, expected, inspect):
    found = json.loads(inspect(f"counts.csv --json --cell-table cells.csv {options}").stdout)
    assert [found[key] for key in ["genes", "cells", "spike_ins", "batches", "total_count"]] == expected


def test_text_says_what_a_fit_would_need_and_keep(inspect):
    text = inspect("counts.csv").stdout
    assert text.startswith("2 genes, 3 cells, 1 spike-in, 1 batch.")
    assert "amounts are unknown. Give their molecules with --spike-ins" in text
    assert "would keep 1 gene, 2 cells" in text


@pytest.mark.parametrize("dilution", ["1:50000", "1/50000", "50000", "2e-5"])
def test_ways_to_write_a_dilution(dilution, inspect):
    result = inspect(f"counts.csv --ercc-table ercc.txt --ercc-mix 1 --ercc-volume 1 --ercc-dilution {dilution}")
    assert "capture 6.64%" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "counts", "cause"),
    [
        ("counts.csv", COUNTS.replace(",3", ",-3"), "negative"),
        ("counts.csv", COUNTS.replace(",3", ",2.5"), "not whole numbers"),
        ("counts.csv", COUNTS.replace(",3", ",NA"), "missing"),
        ("counts.csv", "gene,c1,c2\nActb,0.693,1.386\nSox2,0.0,2.079\n", "normalised"),
        ("counts.csv --cell-table cells.csv --batch plate", COUNTS, "no column 'plate'"),
        ("counts.csv --spike-ins absent.csv", COUNTS, "absent.csv does not exist"),
        ("absent.h5ad", COUNTS, "absent.h5ad does not exist"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(arguments, counts, cause, inspect):
    result = inspect(arguments, counts)
    assert (result.exit_code, result.stdout) == (2, "")
    (message,) = result.stderr.splitlines()
    assert cause in message


def test_the_data_options_are_the_apis_keywords_and_have_no_defaults():
    received = {}
    command = click.command()(data_options(lambda **options: received.update(options)))
    CliRunner().invoke(command, [], catch_exceptions=False)
    assert set(received) == set(DataOptions.__annotations__)
    assert given(received) == {}
