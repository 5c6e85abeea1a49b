from pathlib import Path
from typing import Any

import click

import pyvalid
from pyvalid.cli.analysis_options import analyse, analysis_output, test_options
from pyvalid.cli.command import Command
from pyvalid.cli.options import jobs_option
from pyvalid.cli.study_options import save_option


@click.command(cls=Command, common="--labels --genes --out --into")
@click.argument("first", type=click.Path(path_type=Path), metavar="FIT|STUDY")
@click.argument("second", type=click.Path(path_type=Path), metavar="[FIT]", required=False)
@click.option("--labels", nargs=2, metavar="NAME NAME", help="The groups.  [default: from the cell table or the files]")
@test_options
@click.option(
    "--genes", type=click.Path(path_type=Path), metavar="FILE", help="Test only these, one name or symbol a line."
)
@jobs_option
@analysis_output
@save_option
def command(**options: Any) -> None:
    """Genes whose mean or variability differs between two groups.

    Changes are of the first group over the second. A saved study stands alone, and is read as compare reads it.
    """
    analyse(pyvalid.differential, options, lambda result: result.tests)
