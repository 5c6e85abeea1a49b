from pathlib import Path
from typing import Any

import click

import pyvalid
from pyvalid.analysis.calls import MIN_ESS
from pyvalid.analysis.compare import CHANGE_PRIORS, MIN_SAMPLE_CELLS, OFFSETS, RELABELLINGS
from pyvalid.cli.analysis_options import analyse, analysis_output, threshold_options
from pyvalid.cli.data_options import read_options
from pyvalid.cli.options import adjust_option, jobs_option, option, progress_option, seed_option

_PATH = click.Path(path_type=Path)
_OFFSET = "Scale each sample by its median gene, or take --size-factors as they are."
_PRIOR = "Learn from all genes how common changes are, or keep a wide prior."


@click.command()
@click.argument("source", type=_PATH, metavar="COUNTS")
@click.option("--condition", required=True, metavar="COLUMN", help="What to test: levels, or a number such as age.")
@click.option("--subject", required=True, metavar="COLUMN", help="The replicates: donors, mice or plates.")
@option("--reference", metavar="LEVEL", help="The level that the others are compared with.", shown="the first")
@option("--per", type=float, metavar="STEP", help="The step of a numeric condition.", shown="twice its sd")
@adjust_option
@option("--by", metavar="COLUMN", help="Compare within each of these groups, such as cell types.")
@option("--size-factors", metavar="COLUMN", help="Your own size factors.")
@option("--offset", type=click.Choice(OFFSETS), help=_OFFSET, shown="none with --size-factors")
@option("--change-prior", type=click.Choice(CHANGE_PRIORS), help=_PRIOR, shown=CHANGE_PRIORS[0])
@threshold_options
@option("--min-ess", type=float, help="Effective draws that a gene needs if it is rerun exactly.", shown=MIN_ESS)
@option("--genes", type=_PATH, metavar="FILE", help="Test only these, one name or symbol a line.")
@option("--min-sample-cells", type=int, help="Cells that a subject needs in a condition.", shown=MIN_SAMPLE_CELLS)
@option("--min-cell-counts", type=int, help="Leave out the cells that have fewer counts.")
@option("--relabellings", type=int, help="Other labellings of the subjects to try.", shown=RELABELLINGS)
@read_options
@seed_option
@jobs_option
@progress_option
@option("--scheduler", metavar="ADDRESS", help="Compare the groups on this Dask scheduler's workers.")
@option("--checkpoint", type=_PATH, metavar="DIR", help="Keep finished groups here, and resume from them.")
@analysis_output
def command(**options: Any) -> None:
    """Genes whose mean or variability changes in a study of several subjects.

    Subjects are the replicates. Those that are in several conditions are compared with themselves.
    """
    analyse(pyvalid.compare, options, lambda result: result.tests)
