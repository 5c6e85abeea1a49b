from pathlib import Path
from typing import TYPE_CHECKING

import click

import pyvalid
from pyvalid.cli.options import output, strict_option
from pyvalid.cli.reporting import report
from pyvalid.posterior import PROB

if TYPE_CHECKING:
    import pandas as pd

    from pyvalid.checks.summary.result import Summary

_ROWS_PRINTED = 3


@click.command()
@click.argument("fit", type=click.Path(path_type=Path))
@click.option("--prob", type=float, default=PROB, show_default=True, help="Probability of the intervals.")
@output("A folder for the full tables and a report.", metavar="DIR")
@strict_option
def command(fit: Path, prob: float, out: Path | None, force: bool, strict: bool) -> None:
    """Medians, intervals and diagnostics of a fit."""
    report(lambda: pyvalid.summary(fit, prob=prob), out, force=force, strict=strict, show=_first_rows)


def _first_rows(summary: "Summary") -> "pd.DataFrame":
    import pandas as pd

    click.echo("\n".join(summary.fit.facts()) + "\n\nThe first rows of each block (--out writes them all):")
    heads = {name: summary[name].head(_ROWS_PRINTED) for name in summary.blocks.index}
    return pd.concat(heads, names=["block", "name"])
