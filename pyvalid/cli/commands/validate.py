from pathlib import Path
from typing import Any

import click

import pyvalid
from pyvalid.cli.data_options import data_options
from pyvalid.cli.options import engine_option, given, model_options, output, run_options, strict_option
from pyvalid.cli.reporting import report


@click.command()
@click.argument("counts", type=click.Path(path_type=Path), required=False)
@data_options
@model_options
@engine_option
@run_options
@click.option("--r-genes", type=int, help="Most genes in the comparisons; 0 for all.  [default: 300]")
@click.option("--r-cells", type=int, help="Most cells in the comparisons; 0 for all.  [default: 150]")
@click.option(
    "--r-iterations", type=int, help="Iterations of each BASiCS chain.  [default: 20,000 to 400,000, by size]"
)
@click.option("--checks/--no-checks", default=None, help="Run the predictive, prior and VI checks.  [default: on]")
@output("A folder for the report and the fit.", default="report", metavar="DIR")
@strict_option
def command(counts: Path | None, out: Path, force: bool, strict: bool, **options: Any) -> None:
    """Fit, compare with real BASiCS, run the checks and write one report.

    With no COUNTS it uses a built-in simulated example.
    """
    report(
        lambda: pyvalid.validate(counts, checkpoint=f"{out.absolute()}.checkpoint", **given(options)),
        out,
        force=force,
        strict=strict,
    )
