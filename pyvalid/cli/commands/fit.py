from pathlib import Path
from typing import Any

import click

import pyvalid
from pyvalid.cli.command import Command
from pyvalid.cli.data_options import data_options
from pyvalid.cli.options import NOT_PASSED, engine_option, given, model_options, output, run_options
from pyvalid.cli.reporting import print_warnings
from pyvalid.support.files import check_target
from pyvalid.support.tidying import tidying_last


@click.command(cls=Command, common="--out --where --batch --spike-ins --no-spikes --regression --seed")
@click.argument("counts", type=click.Path(path_type=Path))
@data_options
@click.option("--keep-column", "keep_columns", multiple=True, metavar="COLUMN", help="Save this column with the fit.")
@model_options
@engine_option
@run_options
@output("The netCDF file to write.", required=True, metavar="FIT.nc")
@click.option("--strict", is_flag=True, help=f"Exit with status {NOT_PASSED} unless the fit has converged.")
def command(counts: Path, out: Path, force: bool, strict: bool, **options: Any) -> None:
    """Sample one posterior.

    A long fit keeps its work in FIT.nc.checkpoint. If it is interrupted, the same command resumes it.
    """
    out = check_target(out, force=force)
    with tidying_last():
        fit = pyvalid.fit(counts, checkpoint=f"{out}.checkpoint", **given(options))
        click.echo(f"{fit}\nSaved: {fit.save(out, force=force)}")
    print_warnings(fit)
    if strict and not fit.converged:
        raise SystemExit(NOT_PASSED)
