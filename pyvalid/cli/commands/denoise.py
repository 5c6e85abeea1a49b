from pathlib import Path
from typing import Any

import click

import pyvalid
from pyvalid.cli.analysis_options import analyse, analysis_output
from pyvalid.cli.options import jobs_option, option, progress_option

_ROWS_PRINTED = 5


@click.command()
@click.argument("fit", type=click.Path(path_type=Path))
@click.option("--rates/--no-rates", default=True, show_default=True, help="Also the rates, which are dense and slower.")
@option("--by-batch/--pooled", help="Pull rates towards each batch's own mean, or as BASiCS does.", shown="by-batch")
@option("--reference", type=click.Path(path_type=Path), metavar="FIT", help="Put the values on this fit's scale.")
@jobs_option
@progress_option
@analysis_output
def command(**options: Any) -> None:
    """Denoised counts and rates."""
    if options["out"] is None and options["into"] is None:
        raise click.UsageError("Say where the results go, with --out DIR or --into DATA.h5ad.")
    analyse(pyvalid.denoise, options, lambda result: result.cells.head(_ROWS_PRINTED))
