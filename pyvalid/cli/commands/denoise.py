from pathlib import Path
from typing import Any

import click

import pyvalid
from pyvalid.cli.analysis_options import analyse, analysis_output
from pyvalid.cli.options import given

_ROWS_PRINTED = 5


@click.command()
@click.argument("fit", type=click.Path(path_type=Path))
@click.option("--rates/--no-rates", default=None, help="Also the rates, which are dense and slower.  [default: rates]")
@click.option("--jobs", type=int, help="How much runs at once.  [default: every core]")
@click.option("--progress/--quiet", default=True, help="Show progress.  [default: progress]")
@analysis_output
def command(fit: Path, out: Path | None, into: Path | None, key: str, force: bool, **options: Any) -> None:
    """Denoised counts and rates."""
    if out is None and into is None:
        raise click.UsageError("Say where the results go, with --out DIR or --into DATA.h5ad.")
    analyse(
        lambda: pyvalid.denoise(fit, **given(options)),
        lambda result: result.cells.head(_ROWS_PRINTED),
        out=out,
        into=into,
        key=key,
        force=force,
    )
