from pathlib import Path
from typing import Any

import click

import pyvalid
from pyvalid.checks.sensitivity import MARGIN, REPLICATES
from pyvalid.cli.command import Command
from pyvalid.cli.data_options import data_options
from pyvalid.cli.options import model_options, option
from pyvalid.cli.replicating import check_options, report_replicates


def _grids(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> dict[str, list[float]]:
    grids: dict[str, list[float]] = {}
    for name, _, values in (text.partition("=") for text in texts):
        try:
            grids.setdefault(name, []).extend(float(each) for each in values.split(",") if each)
        except ValueError:
            raise click.BadParameter(f"{values!r} is not a list of numbers, such as 0.5,2.") from None
    return grids


@click.command(cls=Command, common="--vary --genes --out")
@click.argument("counts", type=click.Path(path_type=Path), metavar="FIT|COUNTS")
@click.option(
    "--vary",
    multiple=True,
    callback=_grids,
    metavar="NAME[=A,B,...]",
    help="A prior and the values to try. contamination and s need no values.  [default: each prior on the genes]",
)
@option(
    "--reweight/--refit",
    help="Reweight one fit wherever that can be trusted.",
    shown="reweight, unless --vary or --replicates is given",
)
@option(
    "--replicates", type=int, help="Fits under each prior that is fitted.", shown=f"{REPLICATES}, or 1 if reweighting"
)
@click.option("--genes", type=int, help="Use a random sample of this many genes.")
@option("--margin", type=float, help="Largest shift that does not matter, in posterior sds.", shown=MARGIN)
@data_options
@model_options
@check_options
def command(counts: Path, **options: Any) -> None:
    """How far do other priors move the posterior, and which gene calls change?"""
    report_replicates(lambda **given: pyvalid.sensitivity(counts, **given), options)
