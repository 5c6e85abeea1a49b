from typing import Any

import click

import pyvalid
from pyvalid.checks.recovery import REPLICATES, SIMS
from pyvalid.cli.command import Command
from pyvalid.cli.options import option
from pyvalid.cli.replicating import check_options, design_options, report_replicates


@click.command(cls=Command, common="--sims --engine --like --out")
@option("--sims", type=int, help="Number of simulated data sets.", shown=SIMS)
@option("--replicates", type=int, help="Further runs on the first data set.", shown=REPLICATES)
@design_options
@check_options
def command(**options: Any) -> None:
    """Do estimates and intervals find the true parameters?"""
    report_replicates(pyvalid.recovery, options)
