from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import pyvalid
from pyvalid.cli.analysis_options import analyse, analysis_output
from pyvalid.cli.command import Command
from pyvalid.cli.data_options import read_options
from pyvalid.cli.options import jobs_option, option, progress_option, seed_option
from pyvalid.cli.study_options import NOT_FOR_A_STUDY, design_options, list_options, save_option

if TYPE_CHECKING:
    import pandas as pd

    from pyvalid.analysis.compare.result import Comparison

_PATH = click.Path(path_type=Path)
_MOST_ROWS = 30


@click.command(
    cls=Command,
    common="--condition --subject --by --reference --adjust --where --cell-table --out --into --save",
    instead=NOT_FOR_A_STUDY | {"--min-ess": "Its lists do not rest on random draws, so leave the option out."},
)
@click.argument("source", type=_PATH, metavar="COUNTS|STUDY")
@design_options
@list_options
@option("--genes", type=_PATH, metavar="FILE", help="Test only these, one name or symbol a line.")
@option("--gene-sets", type=_PATH, metavar="FILE.gmt", help="Test these sets of genes too.")
@option("--min-cell-counts", type=int, help="Leave out the cells that have fewer counts.")
@read_options
@seed_option
@jobs_option
@progress_option
@option("--scheduler", metavar="ADDRESS", help="Fit the groups on this Dask scheduler's workers.")
@option("--checkpoint", type=_PATH, metavar="DIR", help="Keep finished groups here, and resume from them.")
@analysis_output
@save_option
def command(**options: Any) -> None:
    """Genes whose mean or variability changes in a study of several subjects.

    Subjects are the replicates. Those that are in several conditions are compared with themselves.
    """
    analyse(pyvalid.compare, options, _overview)


def _overview(result: "Comparison") -> "pd.DataFrame":
    """As much of the table of tests as a terminal can show, which is not a column for each of many levels."""
    tests = result.tests
    if result.several:
        tests = tests.loc[:, ~tests.columns.str.startswith("higher in ")]
    if len(tests) <= _MOST_ROWS:
        return tests
    click.echo(f"The {_MOST_ROWS} of {len(tests):,} lists that have the most calls (tests.csv has all):")
    return tests.nlargest(_MOST_ROWS, "called")
