from pathlib import Path
from typing import Any

import click

import pyvalid
from pyvalid.cli.command import Command
from pyvalid.cli.commands.crosscheck import margin_options
from pyvalid.cli.data_options import data_options
from pyvalid.cli.dose_options import dose_options
from pyvalid.cli.options import engine_option, given, model_options, output, run_options, strict_option
from pyvalid.cli.reporting import report


@click.command("vi-check", cls=Command, common="--vi --engine --dose --out")
@click.argument("source", type=click.Path(path_type=Path), metavar="COUNTS|FIT.nc")
@click.option("--vi", type=click.Path(path_type=Path), metavar="FIT", help="A VI fit to judge, in place of a new one.")
@data_options
@model_options
@dose_options(required=False)
@engine_option
@run_options
@margin_options
@output("A folder for the report.", metavar="DIR")
@strict_option
def command(source: Path, out: Path | None, force: bool, strict: bool, **options: Any) -> None:
    """Where can variational inference stand in for MCMC?

    Give an MCMC fit, or counts to fit by --engine. With --dose the models are the perturbation models, fitted by nuts.
    """
    report(
        lambda: pyvalid.vi_check(source, **given(options)),
        out,
        force=force,
        strict=strict,
        show=lambda result: result.blocks.drop(columns="reading"),
    )
