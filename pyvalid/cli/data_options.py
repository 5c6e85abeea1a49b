"""Options for reading and filtering counts. Their names are the keywords of ``prepare_counts``."""

from pathlib import Path

import click

from pyvalid.cli.options import Decorator, option, pairs, together
from pyvalid.data import MIN_CELL_COUNTS, MIN_CELLS, MIN_DETECTED, MIN_MEAN


def _table(name: str, what: str) -> Decorator:
    return option(name, type=click.Path(path_type=Path), metavar="TABLE", help=what)


def _dilution(ctx: click.Context, param: click.Parameter, text: str | None) -> float | None:
    """Accept 50000, 2e-5, 1:50000 and 1/50000."""
    try:
        return None if text is None else float(text.removeprefix("1:").removeprefix("1/"))
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a dilution such as 1:50000.") from None


def _names(name: str, what: str) -> Decorator:
    return option(name, multiple=True, callback=lambda ctx, param, names: [*names] or None, metavar="NAME", help=what)


read_options = together(
    _table("--spike-ins", "Which rows are spike-ins: each one's name and molecules per cell."),
    _table("--spike-counts", "The spike-ins' counts, if they are not rows of COUNTS."),
    _table("--ercc-table", "The vendor's ERCC concentrations, in place of --spike-ins."),
    option("--ercc-mix", type=click.IntRange(1, 2), metavar="1|2", help="The ERCC mix that was used."),
    option("--ercc-dilution", callback=_dilution, metavar="1:N", help="The dilution of the ERCC mix."),
    option("--ercc-volume", type=float, metavar="MICROLITRES", help="Diluted mix added to each cell."),
    option("--no-spikes", is_flag=True, help="Leave the spike-ins out."),
    _table("--cell-table", "More columns: a table with a row for each cell, sample or donor."),
    option("--batch", metavar="COLUMN", help="The column that holds each cell's batch."),
    option(
        "--where",
        multiple=True,
        callback=pairs,
        metavar="COLUMN=VALUE",
        help="Keep only these cells: donor=101,107 or donor!=101.",
    ),
    option("--layer", metavar="NAME", help="The layer, assay or sheet that holds the raw counts; 'raw' for .raw."),
    option("--transpose/--no-transpose", help="Swap genes and cells.", shown="by their names"),
    option("--round", is_flag=True, help="Round estimated counts, as from salmon, alevin or kallisto."),
    _names("--keep", "A gene or cell to keep although it looks like an annotation."),
    _names("--leave-out", "A gene, cell or annotation to leave out."),
)
filter_options = together(
    option("--no-filter", is_flag=True, help="Keep every gene and cell."),
    option("--min-cells", type=int, help="Cells that a gene must be seen in.", shown=MIN_CELLS),
    option("--min-detected", type=float, help="Share of cells that a gene must be seen in.", shown=MIN_DETECTED),
    option("--min-mean", type=float, help="Mean count that a gene must have.", shown=MIN_MEAN),
    option("--min-cell-counts", type=int, help="Gene counts that a cell must have.", shown=MIN_CELL_COUNTS),
    option("--filter-by", metavar="COLUMN", help="Keep the genes that pass in every group of this column."),
)
data_options = together(read_options, filter_options)

# What to use in place of the options of spike-ins, in commands that need no amounts of them, or none at all.
WITHOUT_AMOUNTS = dict.fromkeys(
    ["--ercc-table", "--ercc-mix", "--ercc-dilution", "--ercc-volume"],
    "It needs only the spike-ins' counts, and knows ERCCs by their names, so leave the option out.",
)
WITHOUT_SPIKES = dict.fromkeys(
    ["--spike-counts", "--no-spikes", *WITHOUT_AMOUNTS],
    "It always leaves spike-ins out, so leave the option out. To use them, run `pyvalid fit`.",
)
