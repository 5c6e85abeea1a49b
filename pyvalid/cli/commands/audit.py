from pathlib import Path
from typing import Any

import click

import pyvalid
from pyvalid.checks.audit import DRAWS, SAMPLE
from pyvalid.cli.commands.crosscheck import margin_options
from pyvalid.cli.options import given, jobs_option, option, output, strict_option
from pyvalid.cli.reporting import report

_BY_SIZE = "{} to {}, by size".format(*SAMPLE)


@click.command()
@click.argument("fit", type=click.Path(path_type=Path))
@option("--genes", type=int, help="Genes to score, each with all its cells; 0 for all.", shown=_BY_SIZE)
@option("--cells", type=int, help="Cells to score, each with all its genes; 0 for all.", shown=_BY_SIZE)
@option("--draws", type=int, help="Most draws to score; 0 for all.", shown=DRAWS)
@margin_options
@jobs_option
@output("A folder for the report.", metavar="DIR")
@strict_option
def command(fit: Path, out: Path | None, force: bool, strict: bool, **options: Any) -> None:
    """Do these very draws come from the stated posterior?

    It needs no second sampler: the draws are tested against the gradient of the model's log posterior.
    """
    report(
        lambda: pyvalid.audit(fit, **given(options)),
        out,
        force=force,
        strict=strict,
        show=lambda result: result.blocks.drop(columns="reading").round(3),
    )
