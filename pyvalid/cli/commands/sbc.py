from pathlib import Path
from typing import Any

import click

import pyvalid
from pyvalid.checks.sbc import MOST_GROWTH, RANK_DRAWS, SIMS
from pyvalid.cli.command import Command
from pyvalid.cli.options import option
from pyvalid.cli.replicating import check_options, design_options, report_replicates

_PATH = click.Path(path_type=Path)


@click.command(cls=Command, common="--sims --engine --like --posterior --out")
@option("--sims", type=int, help="Number of simulated data sets.", shown=SIMS)
@design_options
@option("--posterior", type=_PATH, metavar="FIT", help="Test the engine near this fit's data: posterior SBC.")
@option("--quantities", type=_PATH, metavar="FILE", help="Also rank what quantities() in this .py or .R file gives.")
@option("--rank-draws", type=int, metavar="L", help="Draws that the truth is ranked among.", shown=RANK_DRAWS)
@click.option("--ess-for", multiple=True, metavar="BLOCK", help="Apply the ESS rule to these blocks alone.")
@option("--most-growth", type=float, help="Longest rerun, as a multiple of the first run.", shown=MOST_GROWTH)
@check_options
def command(**options: Any) -> None:
    """Is an engine calibrated? Simulation-based calibration.

    Here --chains is 1 and --min-ess is L unless you set them. A fit that falls short of the ESS is run again, longer.
    """
    report_replicates(pyvalid.sbc, options)
