from pathlib import Path
from typing import Any

import click

import pyvalid
from pyvalid.analysis.calls import EFDR, FOLD
from pyvalid.analysis.programs import PAIR_GENES
from pyvalid.cli.analysis_options import analyse, analysis_output, call_options
from pyvalid.cli.command import Command
from pyvalid.cli.data_options import read_options
from pyvalid.cli.options import jobs_option, option, progress_option
from pyvalid.cli.study_options import NOT_FOR_A_STUDY, design_options, save_option

_PATH = click.Path(path_type=Path)
_PRINTED = ["group", "contrast", "between", "genes", "technical", "log2_fold_change", "call"]
_GENES_PRINTED, _ROWS_PRINTED = 6, 60


@click.command(cls=Command, common="--subject --condition --by --where --pairs --out --into", instead=NOT_FOR_A_STUDY)
@click.argument("source", type=_PATH, metavar="COUNTS|STUDY")
@design_options
@option("--pairs", type=_PATH, metavar="FILE", help="Test only these pairs, two names or symbols a line.")
@option("--pair-genes", type=int, help="Otherwise, all pairs of so many of the most variable genes.", shown=PAIR_GENES)
@option("--dispersion-fold", type=float, metavar="FOLD", help="Least change in a program's variance.", shown=FOLD)
@call_options(EFDR)
@option("--min-cell-counts", type=int, help="Leave out the cells that have fewer counts.")
@read_options
@jobs_option
@progress_option
@analysis_output
@save_option
def command(**options: Any) -> None:
    """Sets and pairs of genes that vary together between cells.

    With --condition, each is tested for a change, with subjects as the replicates.
    """
    analyse(pyvalid.programs, options, _shown)


def _shown(result: Any) -> Any:
    table = result.programs.filter(_PRINTED).head(_ROWS_PRINTED)
    return table.assign(genes=[", ".join(genes.split(", ")[:_GENES_PRINTED]) for genes in table["genes"]])
