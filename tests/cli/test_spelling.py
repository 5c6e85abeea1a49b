import click
import pytest

from pyvalid.cli.spelling import as_flags


@click.command()
@click.option("--min-ess")
@click.option("--regression/--no-regression")
@click.option("--prior", "priors")
@click.option("--force", is_flag=True)
def command():
    pass


@pytest.mark.parametrize(
    ("python", "shell"),
    [
        ("Raise `min_ess`.", "Raise --min-ess."),
        ("`regression=False` or `force=True`", "--no-regression or --force"),
        ('`priors={"a_s": 2}`', "--prior a_s=2"),
        ('`priors={"donor!=": "d 2,d3"}`', "--prior 'donor!=d 2,d3'"),
        ("`min_ess=100`, but `pyvalid fit` and `other`", "--min-ess 100, but `pyvalid fit` and `other`"),
    ],
)
def test_arguments_are_shown_as_the_commands_flags(python, shell):
    assert as_flags(python, command) == shell
