from typing import Any

import click

import pyvalid
from pyvalid.cli.commands.simulate import size_options
from pyvalid.cli.options import model_options
from pyvalid.cli.replicating import check_options, design_options, report_replicates


@click.command()
@click.option("--sims", type=int, help="Number of simulated data sets.  [default: 20]")
@click.option("--replicates", type=int, help="Further runs on the first data set.  [default: 10]")
@size_options
@model_options
@design_options
@check_options
def command(**options: Any) -> None:
    """Do estimates and intervals find the true parameters?"""
    report_replicates(pyvalid.recovery, options)
