"""Each command offers only the options that it can use, and shows the common ones first."""

import re

import click
import pytest
from click.testing import CliRunner

from pyvalid.cli import COMMANDS, main

# What fits a screen without headings.
MOST_UNSORTED = 16


def flags_in(text):
    return re.findall(r"^  (?:-h, )?(--[\w-]+)", text, re.MULTILINE)


@pytest.mark.parametrize("name", COMMANDS)
def test_the_help_shows_every_option_once_and_few_before_its_second_heading(name):
    text = CliRunner().invoke(main, [name, "--help"]).output
    params = main.get_command(None, name).params
    offered = [each.opts[0] for each in params if isinstance(each, click.Option) and not each.hidden]
    assert sorted(flags_in(text)) == sorted([*offered, "--help"])
    first = re.split(r"^\S.*:$", text, flags=re.MULTILINE)[1]
    assert len(flags_in(first)) <= MOST_UNSORTED


def test_compare_starts_with_the_options_that_every_study_needs():
    assert flags_in(CliRunner().invoke(main, ["compare", "-h"]).output)[:3] == ["--condition", "--subject", "--by"]


@pytest.mark.parametrize(
    ("name", "given", "advice"),
    [
        ("compare", "--batch plate", "--subject if they are the replicates, and otherwise as --adjust"),
        ("compare", "--min-ess=100", "leave the option out"),
        ("compare", "--no-spikes", "pyvalid fit"),
        ("programs", "--spike-counts spikes.csv", "pyvalid fit"),
        ("check-calls", "--batch plate", "--subject"),
        ("perturb", "--ercc-mix 1", "pyvalid fit"),
        ("variable", "--ercc-table vendor.txt", "knows ERCCs by their names"),
    ],
)
def test_an_option_that_a_command_cannot_use_is_not_offered_and_gets_advice(name, given, advice):
    flag = re.split("[ =]", given)[0]
    assert flag not in flags_in(CliRunner().invoke(main, [name, "--help"]).output)
    done = CliRunner().invoke(main, [name, "counts.h5ad", *given.split()])
    assert (done.exit_code, f"{name} has no {flag}. " in done.stderr, advice in done.stderr) == (2, True, True)


def test_a_misspelt_option_still_gets_the_nearest():
    assert "--subject" in CliRunner().invoke(main, ["compare", "counts.h5ad", "--subjet", "donor"]).stderr
