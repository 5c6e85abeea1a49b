from typing import Any

import click

from pyvalid.cli.options import engine_option, output, seed_option
from pyvalid.cli.replicating import placement_options, report_replicates


@click.group()
def command() -> None:
    """Reproduce a paper's figures and tables."""


@command.command("basics-reliability")
@click.option("--quick", is_flag=True, default=None, help="Fewer replicates, for a first look.")
@engine_option
@click.option("--with-r", is_flag=True, default=None, help="Also show the theta result for basics-patched.")
@seed_option
@click.option("--jobs", type=int, help="Fits that run at once.  [default: every core]")
@click.option("--progress/--quiet", default=None, help="Show progress.  [default: progress]")
@placement_options
@output("A folder for the report.", metavar="DIR", default="basics-reliability")
def basics_reliability(**options: Any) -> None:
    """Li, López-García and Cutillo (2021): Figs 1 to 8 and Table I."""
    from pyvalid.studies.basics_reliability import reproduce

    report_replicates(reproduce, options, show=None)
