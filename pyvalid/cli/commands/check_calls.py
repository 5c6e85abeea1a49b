from pathlib import Path
from typing import Any

import click

import pyvalid
from pyvalid.analysis.differential import CHANGED
from pyvalid.checks.calls import GENES, SHORT_RUN, SIMS, SPLITS
from pyvalid.cli import options as shared
from pyvalid.cli.analysis_options import fold_option, test_options
from pyvalid.cli.options import option
from pyvalid.cli.replicating import placement_options, report_replicates


@click.command()
@click.argument("fit", type=click.Path(path_type=Path))
@option("--sims", type=int, help="Simulated pairs of groups.", shown=SIMS)
@option("--splits", type=int, help="Random splits of the real cells.", shown=SPLITS)
@option("--genes", type=int, help="Use at most this many of the fit's genes.", shown=GENES)
@option("--cells", type=int, help="Cells in each simulated group.", shown="as in the fit")
@option("--changed", type=float, metavar="SHARE", help="Share of genes with each kind of change.", shown=CHANGED)
@fold_option
@test_options
@shared.engine_option
@option("--draws", type=int, help="Stored draws of each chain of each fit.", shown=f"{SHORT_RUN['draws']} for gibbs")
@shared.seed_option
@shared.jobs_option
@shared.progress_option
@placement_options
@shared.false_alarm_option
@shared.output("A folder for the report.", metavar="DIR")
@shared.strict_option
def command(**options: Any) -> None:
    """How many differential calls are really false, in data like this fit's?

    Simulates two groups with known changes, and splits the real cells at random. Each trial costs two short fits.
    """
    report_replicates(pyvalid.check_calls, options, show=None)
