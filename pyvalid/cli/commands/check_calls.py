from pathlib import Path
from typing import Any

import click

import pyvalid
from pyvalid.analysis.differential import CHANGED
from pyvalid.checks.calls import GENES, POWER, SHORT_RUN, SIMS, SPLITS
from pyvalid.cli import options as shared
from pyvalid.cli.analysis_options import fold_option, or_none, test_options
from pyvalid.cli.command import Command
from pyvalid.cli.data_options import data_options
from pyvalid.cli.options import option
from pyvalid.cli.replicating import placement_options, report_replicates
from pyvalid.cli.study_options import NOT_FOR_A_STUDY, sample_option


def _sizes(name: str) -> shared.Decorator:
    words = f"The {name} in each group of a planned study; repeat it for several."
    return option(f"--{name}", type=int, multiple=True, callback=or_none, help=words, shown="about as in yours")


@click.command(
    cls=Command, common="--subject --condition --where --group --changed --fold --power --out", instead=NOT_FOR_A_STUDY
)
@click.argument("source", type=click.Path(path_type=Path), metavar="FIT|COUNTS|STUDY")
@option("--subject", metavar="COLUMN", help="For counts: each cell's donor, mouse or plate.")
@sample_option
@option("--condition", metavar="COLUMN", help="For counts: the real condition, which the trials adjust for.")
@shared.adjust_option
@option("--size-factors", metavar="COLUMN", help="For counts: your own size factors.")
@option("--group", metavar="NAME", help="For a study that was fitted with --by: the group to check.")
@option("--sims", type=int, help="Trials with changes planted.", shown=SIMS)
@option("--splits", type=int, help="Trials with nothing planted.", shown=SPLITS)
@option("--genes", type=int, help="Use at most this many genes.", shown=GENES)
@option("--plan/--no-plan", help="Simulate studies of other sizes for their power, unless it is turned off.")
@_sizes("subjects")
@_sizes("cells")
@option("--power", type=float, metavar="SHARE", help="The share of changes that a study should find.", shown=POWER)
@option("--changed", type=float, metavar="SHARE", help="Share of genes with each kind of change.", shown=CHANGED)
@fold_option
@test_options
@data_options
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
    """How many calls are really false in your cells, and how large must a study be?

    Relabels the subjects and plants known changes in the real counts. A fit checks differential, and counts or a
    saved study check compare. Only a fit takes --offset and the options of sampling.
    """
    report_replicates(pyvalid.check_calls, options, show=None)
