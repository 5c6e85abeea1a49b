from pathlib import Path
from typing import Any

import click

import pyvalid
from pyvalid.analysis.variable import EFDR, MEASURES, PERCENTILE, SHARE_CUTS
from pyvalid.cli.analysis_options import analyse, analysis_output, call_options, min_ess_option
from pyvalid.cli.options import jobs_option, option

_ROWS_PRINTED = 10


@click.command()
@click.argument("fit", type=click.Path(path_type=Path))
@option(
    "--by",
    type=click.Choice(list(MEASURES)),
    help="Residual over-dispersion, if the fit has it, or the biological share of the variance.",
)
@option("--percentile", type=float, help="Set the thresholds by rank.", shown=f"{PERCENTILE} for epsilon")
@option("--high", type=float, help="The threshold of a highly variable gene.", shown=f"{SHARE_CUTS[0]} for shares")
@option("--low", type=float, help="The threshold of a lowly variable gene.", shown=f"{SHARE_CUTS[1]} for shares")
@call_options(EFDR)
@min_ess_option
@jobs_option
@analysis_output
def command(**options: Any) -> None:
    """Highly and lowly variable genes, and the variance decomposition."""
    analyse(pyvalid.variable, options, lambda result: result.genes.head(_ROWS_PRINTED).drop(columns="reason"))
