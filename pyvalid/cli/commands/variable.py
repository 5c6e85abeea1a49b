from pathlib import Path
from typing import Any

import click

import pyvalid
from pyvalid.cli.analysis_options import analyse, analysis_output, call_options
from pyvalid.cli.options import given

_ROWS_PRINTED = 10


@click.command()
@click.argument("fit", type=click.Path(path_type=Path))
@click.option(
    "--by",
    type=click.Choice(["epsilon", "share", "share-from-nu"]),
    help="Residual over-dispersion, or the biological share of the variance.  [default: epsilon, if the fit has it]",
)
@click.option(
    "--percentile", type=float, help="Set the thresholds by rank among the genes.  [default for epsilon: 0.9]"
)
@click.option("--high", type=float, help="The threshold of a highly variable gene.  [default for shares: 0.6]")
@click.option("--low", type=float, help="The threshold of a lowly variable gene.  [default for shares: 0.2]")
@call_options(0.1)
@analysis_output
def command(fit: Path, out: Path | None, into: Path | None, key: str, force: bool, **options: Any) -> None:
    """Highly and lowly variable genes, and the variance decomposition."""
    analyse(
        lambda: pyvalid.variable(fit, **given(options)),
        lambda result: result.genes.head(_ROWS_PRINTED).drop(columns="reason"),
        out=out,
        into=into,
        key=key,
        force=force,
    )
