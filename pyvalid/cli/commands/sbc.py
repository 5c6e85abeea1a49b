from typing import Any

import click

import pyvalid
from pyvalid.cli.commands.simulate import size_options
from pyvalid.cli.options import model_options
from pyvalid.cli.replicating import check_options, design_options, report_replicates


@click.command()
@click.option("--sims", type=int, help="Number of simulated data sets.  [default: 200]")
@size_options
@model_options
@design_options
@click.option("--rank-draws", type=int, metavar="L", help="Draws that the truth is ranked among.  [default: 50]")
@click.option("--ess-for", multiple=True, metavar="BLOCK", help="Apply the ESS rule to these blocks alone.")
@click.option("--most-growth", type=float, help="Longest rerun, as a multiple of the first run.  [default: 100]")
@check_options
def command(**options: Any) -> None:
    """Is an engine calibrated? Simulation-based calibration.

    Here --chains is 1 and --min-ess is L unless you set them. A fit that falls short of the ESS is run again, longer.
    """
    report_replicates(pyvalid.sbc, options)
