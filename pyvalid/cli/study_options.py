"""Options that say which study to fit. Their names are the keywords of ``fit_study``."""

from pathlib import Path

import click

from pyvalid.analysis.compare import CHANGE_PRIORS, RELABELLINGS
from pyvalid.cli.analysis_options import or_none, threshold_options
from pyvalid.cli.data_options import WITHOUT_SPIKES
from pyvalid.cli.options import adjust_option, option, together
from pyvalid.study import MIN_SAMPLE_CELLS, OFFSETS

_PRIOR = "Learn from all genes how common changes are, or keep a wide prior."
_OFFSET = "Scale each sample by its typical gene, or take --size-factors as they are."

# What to use in place of the options of reading that a study has no use for.
NOT_FOR_A_STUDY = WITHOUT_SPIKES | {
    "--batch": "Give the batches as --subject if they are the replicates, and otherwise as --adjust."
}

keep_strays_option = option("--keep-strays", is_flag=True, help="Believe every count, however extreme.")
artefact_options = together(
    option(
        "--cell-type", metavar="COLUMN", help="Each cell's type, for doublets and ambient RNA.", shown="by its name"
    ),
    option(
        "--ambient",
        type=click.Path(path_type=Path),
        help="The ambient RNA's profile, or a raw matrix with empty droplets.",
        shown="each sample's tissue",
    ),
    option("--keep-artefacts", is_flag=True, help="Keep doublets, and make no allowance for ambient RNA."),
)
sample_option = option(
    "--sample", metavar="COLUMN", help="The libraries, where a subject has several.", shown="what the cell table shows"
)
size_factors_option = option("--size-factors", metavar="COLUMN", help="Your own size factors.")
design_options = together(
    option("--condition", metavar="COLUMN", help="What to test: levels, or a number such as age."),
    option("--subject", metavar="COLUMN", help="The replicates: donors, mice or plates."),
    sample_option,
    option("--by", metavar="COLUMN", help="Compare within each of these groups, such as cell types."),
    option("--reference", metavar="LEVEL", help="The level that the others are compared with.", shown="the first"),
    option(
        "--contrast",
        multiple=True,
        callback=or_none,
        metavar="TEXT",
        help="Test this, as in 'B - C'; repeat it for several.",
    ),
    option("--interaction", metavar="COLUMN", help="Test whether the response differs between this column's levels."),
    option("--per", type=float, metavar="STEP", help="The step of a numeric condition.", shown="twice its sd"),
    adjust_option,
    size_factors_option,
    option("--offset", type=click.Choice(OFFSETS), help=_OFFSET, shown="none with --size-factors"),
    keep_strays_option,
    artefact_options,
    option("--min-sample-cells", type=int, help="Cells that a subject needs in a condition.", shown=MIN_SAMPLE_CELLS),
)
list_options = together(
    option("--change-prior", type=click.Choice(CHANGE_PRIORS), help=_PRIOR, shown=CHANGE_PRIORS[0]),
    threshold_options,
    option("--relabellings", type=int, help="Other labellings of the subjects to try.", shown=RELABELLINGS),
)
save_option = together(
    option(
        "--save",
        type=click.Path(path_type=Path),
        metavar="STUDY.nc",
        help="Keep the fitted study, which can then stand in place of the counts.",
    ),
    option(
        "--per-sample",
        type=click.Path(path_type=Path),
        metavar="FILE.csv",
        help="Write every gene's estimates in every sample.",
    ),
)
