from pathlib import Path
from typing import Any

import click

import pyvalid
from pyvalid.checks.ppc import USUAL_DRAWS
from pyvalid.cli.options import (
    false_alarm_option,
    given,
    jobs_option,
    option,
    output,
    progress_option,
    seed_option,
    strict_option,
)
from pyvalid.cli.reporting import report


@click.command()
@click.argument("fit", type=click.Path(path_type=Path))
@click.option("--compare", type=click.Path(path_type=Path), metavar="FIT", help="Another model's fit of these counts.")
@option("--cell-table", type=click.Path(path_type=Path), metavar="FILE", help="Columns that may explain misfit.")
@option("--draws", type=int, help="Data sets to simulate.", shown=f"{USUAL_DRAWS}, or fewer for large data")
@click.option("--entry", "entries", nargs=2, multiple=True, metavar="GENE CELL", help="Plot this count's predictions.")
@seed_option
@jobs_option
@progress_option
@false_alarm_option
@output("A folder for the report.", metavar="DIR")
@strict_option
def command(fit: Path, out: Path | None, force: bool, strict: bool, **options: Any) -> None:
    """Does the model describe the counts? A posterior predictive check."""
    report(lambda: pyvalid.ppc(fit, **given(options)), out, force=force, strict=strict, show=_blocks)


def _blocks(result: Any) -> Any:
    if result.comparison is not None:
        click.echo(f"{result.comparison}\n")
    return result.blocks
