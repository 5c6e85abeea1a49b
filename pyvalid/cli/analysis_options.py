"""What the commands that analyse a fit share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pyvalid.cli.options import Decorator, output, together
from pyvalid.cli.reporting import report
from pyvalid.support.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from pyvalid.analysis.annotation import Analysis


def _fold(test: str, what: str) -> Decorator:
    return click.option(f"--{test}-fold", type=float, metavar="FOLD", help=f"Least change in {what}.  [default: 1.5]")


def call_options(efdr: float) -> Decorator:
    return together(
        click.option("--efdr", type=float, help=f"Bound on the expected false discovery rate.  [default: {efdr}]"),
        click.option("--min-prob", type=float, help="Probability that a call must exceed.  [default: 2/3]"),
        click.option("--min-ess", type=float, help="Effective draws that a gene needs to be tested.  [default: 100]"),
    )


test_options = together(
    click.option(
        "--offset",
        type=click.Choice(["ratios", "basics", "none"]),
        help="The factor that all means share: the median of the genes' ratios, or as in BASiCS.  [default: ratios]",
    ),
    click.option(
        "--change-prior",
        type=click.Choice(["learned", "basics"]),
        help="Learn from all genes how common changes are, or use BASiCS's tail probabilities.  [default: learned]",
    ),
    _fold("mean", "the mean"),
    _fold("dispersion", "the over-dispersion"),
    _fold("residual", "the residual over-dispersion"),
    call_options(0.05),
)
fold_option = click.option(
    "--fold",
    "folds",
    type=float,
    multiple=True,
    callback=lambda ctx, param, folds: folds or None,
    help="A size of change to plant; repeat it for several.  [default: 2, 3, 4]",
)
analysis_output = together(
    output("A folder for the report and its tables.", metavar="DIR"),
    click.option("--into", type=click.Path(path_type=Path), metavar="DATA.h5ad", help="Add the results to this file."),
    click.option("--key", default="basics", show_default=True, help="The prefix of the names that --into adds."),
)


def analyse[Kind: "Analysis"](
    run: Callable[[], Kind],
    show: Callable[[Kind], "pd.DataFrame"],
    *,
    out: Path | None,
    into: Path | None,
    key: str,
    force: bool,
) -> None:
    """``report``, and the results into the user's AnnData if they asked."""
    from pyvalid.analysis.annotation import check_annotatable

    if out is not None and out.suffix.lower() in (".h5ad", ".csv"):
        raise InputError(
            f"--out is a folder for all the results, not a file like {out}. To add to an .h5ad, use --into."
        )

    def run_and_annotate() -> Kind:
        if into is not None:
            check_annotatable(into)
        result = run()
        if into is not None:
            click.echo(f"{into}:\n{result.annotate(into, key=key, force=force)}\n")
        return result

    report(run_and_annotate, out, force=force, show=show)
    if out is None and into is None:
        click.echo("Nothing was saved: give --out DIR or --into DATA.h5ad.")
