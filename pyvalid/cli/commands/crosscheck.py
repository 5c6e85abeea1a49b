from pathlib import Path
from typing import Any

import click

import pyvalid
from pyvalid.checks.crosscheck import MARGIN
from pyvalid.cli.options import false_alarm_option, given, jobs_option, option, output, strict_option, together
from pyvalid.cli.reporting import report

_MARGIN_HELP = "Largest difference that counts as none, in posterior sds."
margin_options = together(option("--margin", type=float, help=_MARGIN_HELP, shown=MARGIN), false_alarm_option)


@click.command()
@click.argument("first", type=click.Path(path_type=Path), metavar="FIT")
@click.argument("second", type=click.Path(path_type=Path), metavar="FIT")
@margin_options
@jobs_option
@output("A folder for the report.", metavar="DIR")
@strict_option
def command(first: Path, second: Path, out: Path | None, force: bool, strict: bool, **options: Any) -> None:
    """Do two fits of the same data have the same posterior?"""
    report(
        lambda: pyvalid.crosscheck(first, second, **given(options)),
        out,
        force=force,
        strict=strict,
        show=lambda result: result.blocks.drop(columns="reason"),
    )
