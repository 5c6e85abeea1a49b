from pathlib import Path
from typing import Any

import click

import pyvalid
from pyvalid.checks.validate import R_CELLS, R_GENES, R_ITERATIONS
from pyvalid.cli.command import Command
from pyvalid.cli.data_options import data_options
from pyvalid.cli.options import engine_option, given, model_options, option, output, run_options, strict_option
from pyvalid.cli.reporting import report
from pyvalid.cli.study_options import design_options, list_options


@click.command(cls=Command, common="--condition --subject --by --where --batch --spike-ins --out --strict")
@click.argument("counts", type=click.Path(path_type=Path), required=False, metavar="[COUNTS|STUDY]")
@design_options
@list_options
@data_options
@model_options
@engine_option
@run_options
@option("--r-genes", type=int, help="Most genes in the comparisons; 0 for all.", shown=R_GENES)
@option("--r-cells", type=int, help="Most cells in the comparisons; 0 for all.", shown=R_CELLS)
@option("--r-iterations", type=int, help="Length of each BASiCS chain.", shown="{:,} to {:,}".format(*R_ITERATIONS))
@click.option("--checks/--no-checks", default=None, help="Run the predictive, prior and VI checks, or leave them out.")
@output("A folder for the report, and for a fit of BASiCS.", default="report", metavar="DIR")
@strict_option
def command(counts: Path | None, out: Path, force: bool, strict: bool, **options: Any) -> None:
    """Can these gene lists be trusted, or this fit of BASiCS?

    With --condition and --subject, or with a saved study, it judges the lists that compare gives. Otherwise it fits
    BASiCS, audits the draws, compares them with real BASiCS and runs the checks. With no COUNTS it uses a built-in
    simulated example.
    """
    from pyvalid.study.fit import is_study

    options = given(options)
    if "condition" not in options and not is_study(counts):
        options["checkpoint"] = f"{out.absolute()}.checkpoint"
    report(lambda: pyvalid.validate(counts, **options), out, force=force, strict=strict)
