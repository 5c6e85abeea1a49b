from pathlib import Path
from typing import Any

import click

import pyvalid
from pyvalid.analysis.variable import EFDR, MEASURES, PERCENTILE, RULES, SHARE_CUTS
from pyvalid.cli.analysis_options import analyse, analysis_output, call_options, min_ess_option
from pyvalid.cli.command import Command
from pyvalid.cli.data_options import WITHOUT_AMOUNTS, data_options
from pyvalid.cli.options import adjust_option, jobs_option, option, progress_option
from pyvalid.cli.study_options import (
    artefact_options,
    keep_strays_option,
    sample_option,
    save_option,
    size_factors_option,
)

_ROWS_PRINTED = 10
_NOT_PRINTED = "epsilon_(low|high)|strays|one_cell|reason|own_.*|.*_seen"


@click.command(cls=Command, common="--subject --by --where --adjust --out --into", instead=WITHOUT_AMOUNTS)
@click.argument("source", type=click.Path(path_type=Path), metavar="COUNTS|STUDY|FIT")
@option("--subject", metavar="COLUMN", help="For counts: each cell's donor, mouse or plate.")
@sample_option
@option(
    "--by",
    metavar="COLUMN|MEASURE",
    help=f"For counts: analyse each group of this column. For a fit: the measure, one of {', '.join(MEASURES)}.",
)
@adjust_option
@size_factors_option
@option("--rule", type=click.Choice(RULES), help="Work from each sample's counts, or as BASiCS does.", shown=RULES[0])
@option("--percentile", type=float, help="Set the thresholds by rank.", shown=f"{PERCENTILE} for epsilon")
@option("--high", type=float, help="The threshold of a highly variable gene.", shown=f"{SHARE_CUTS[0]} for shares")
@option("--low", type=float, help="The threshold of a lowly variable gene.", shown=f"{SHARE_CUTS[1]} for shares")
@call_options(EFDR)
@min_ess_option
@keep_strays_option
@artefact_options
@option("--rank-reads", is_flag=True, help="Rank counts that have no UMIs, though amplification decides most calls.")
@data_options
@jobs_option
@progress_option
@analysis_output
@save_option
def command(**options: Any) -> None:
    """Highly and lowly variable genes, and the variance decomposition."""
    analyse(pyvalid.variable, options, _top)


def _top(result: Any) -> Any:
    """The first genes, or with several groups each one's lists."""
    if "group" in result.genes:
        return result.lists
    return result.genes.head(_ROWS_PRINTED).loc[:, ~result.genes.columns.str.fullmatch(_NOT_PRINTED)]
