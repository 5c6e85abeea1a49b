from pathlib import Path
from typing import Any

import click

from pyvalid.cli.options import engine_option, given, jobs_option, option, output, progress_option, seed_option
from pyvalid.cli.replicating import placement_options, report_replicates
from pyvalid.cli.reporting import report
from pyvalid.reproductions.vi_vs_mcmc import DATASETS


@click.group()
def command() -> None:
    """Reproduce a paper's figures and tables."""


@command.command("basics-reliability")
@click.option("--quick", is_flag=True, default=None, help="Fewer replicates, for a first look.")
@engine_option
@click.option("--with-r", is_flag=True, default=None, help="Also test theta and the differences between runs in R.")
@seed_option
@jobs_option
@progress_option
@placement_options
@output("A folder for the report.", metavar="DIR", default="basics-reliability")
def basics_reliability(**options: Any) -> None:
    """Li, López-García and Cutillo (2021): Figs 1 to 8 and Table I."""
    from pyvalid.reproductions.basics_reliability.run import reproduce

    report_replicates(reproduce, options, show=None)


@command.command("vi-vs-mcmc")
@option("--datasets", type=int, help="Number of simulated data sets.", shown=DATASETS)
@click.option("--quick", is_flag=True, default=None, help="One data set, for a first look.")
@seed_option
@jobs_option
@progress_option
@output("A folder for the report.", metavar="DIR", default="vi-vs-mcmc")
def vi_vs_mcmc(out: Path, force: bool, **options: Any) -> None:
    """Bitsakis, Goel, Jain and Saelens: Figs 1 to 9 and the correlation table."""
    from pyvalid.reproductions.vi_vs_mcmc.run import reproduce

    report(lambda: reproduce(**given(options)), out, force=force, show=lambda result: result.causes)
