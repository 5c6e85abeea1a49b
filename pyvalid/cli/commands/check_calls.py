from pathlib import Path
from typing import Any

import click

import pyvalid
from pyvalid.cli.analysis_options import fold_option, test_options
from pyvalid.cli.options import engine_option, false_alarm_option, output, seed_option, strict_option
from pyvalid.cli.replicating import placement_options, report_replicates


@click.command()
@click.argument("fit", type=click.Path(path_type=Path))
@click.option("--sims", type=int, help="Simulated pairs of groups.  [default: 8]")
@click.option("--splits", type=int, help="Random splits of the real cells.  [default: 2]")
@click.option("--genes", type=int, help="Use at most this many of the fit's genes.  [default: 2000]")
@click.option("--cells", type=int, help="Cells in each simulated group.  [default: as in the fit]")
@click.option("--changed", type=float, metavar="SHARE", help="Share of genes with each kind of change.  [default: 0.1]")
@fold_option
@test_options
@engine_option
@click.option("--draws", type=int, help="Stored draws of each chain of each fit.  [default for gibbs: 240]")
@seed_option
@click.option("--jobs", type=int, help="How much runs at once.  [default: every core]")
@click.option("--progress/--quiet", default=None, help="Show progress.  [default: progress]")
@placement_options
@false_alarm_option
@output("A folder for the report.", metavar="DIR")
@strict_option
def command(**options: Any) -> None:
    """How many differential calls are really false, in data like this fit's?

    Simulates two groups with known changes, and splits the real cells at random. Each trial costs two short fits.
    """
    report_replicates(pyvalid.check_calls, options, show=None)
