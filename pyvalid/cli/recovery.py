from typing import Any

import click

import pyvalid
from pyvalid.cli.options import engine_option, false_alarm_option, model_options, output, run_options, strict_option
from pyvalid.cli.replicating import design_options, placement_options, report_replicates
from pyvalid.cli.simulate import size_options


@click.command()
@click.option("--sims", type=int, help="Number of simulated data sets.  [default: 20]")
@click.option("--replicates", type=int, help="Further runs on the first data set.  [default: 10]")
@size_options
@model_options
@design_options
@engine_option
@run_options
@placement_options
@false_alarm_option
@output("A folder for the report.", metavar="DIR")
@strict_option
def command(**options: Any) -> None:
    """Do estimates and intervals find the true parameters?"""
    report_replicates(pyvalid.recovery, options)
