from pathlib import Path
from typing import Any

import click

import pyvalid
from pyvalid.analysis.perturb import BAYES_FACTOR, METHODS
from pyvalid.cli.command import Command
from pyvalid.cli.data_options import WITHOUT_SPIKES, data_options
from pyvalid.cli.dose_options import dose_options
from pyvalid.cli.options import given, option, output, pairs, run_options, vi_options
from pyvalid.cli.reporting import report
from pyvalid.posterior import PROB
from pyvalid.support.errors import InputError
from pyvalid.support.files import check_target


@click.command(cls=Command, common="--dose --library --responses --where --out", instead=WITHOUT_SPIKES)
@click.argument("counts", type=click.Path(path_type=Path))
@dose_options(required=True)
@data_options
@click.option("--prior", "priors", multiple=True, callback=pairs, metavar="NAME=VALUE", help="Set a prior.")
@click.option("--preset", type=click.Choice(["paper"]), help="The priors and run settings of Bitsakis et al.")
@option("--engine", type=click.Choice(METHODS), shown=METHODS[0], help="screen is VI, then NUTS where VI falls short.")
@option("--bayes-factor", type=float, shown=BAYES_FACTOR, help="Evidence needed to leave a simpler model.")
@option("--prob", type=float, shown=PROB, help="Probability of the intervals.")
@vi_options
@run_options
@output("A folder for genes.csv, the fits and the report.", metavar="DIR")
def command(counts: Path, out: Path | None, force: bool, **options: Any) -> None:
    """How does each gene respond to a dose?

    A long run keeps its work in DIR.checkpoint. If it is interrupted, the same command resumes it.
    """

    def run() -> Any:
        return pyvalid.perturb(counts, checkpoint=out and _checkpoint(out), **given(options))

    report(run, out, force=force, show=lambda result: result.tally)


def _checkpoint(out: Path) -> Path | None:
    """None where nothing can be kept beside the output, as when that is a container's mount."""
    try:
        return check_target(f"{out.expanduser().resolve()}.checkpoint", force=True, folder=True)
    except InputError as error:
        click.echo(f"This run cannot be resumed if it is interrupted. {error}", err=True)
        return None
