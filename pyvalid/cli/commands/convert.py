from pathlib import Path
from typing import Any

import click

import pyvalid
from pyvalid.cli.data_options import read_options
from pyvalid.cli.options import given, option, prior_options
from pyvalid.engines.convert import DRAWS
from pyvalid.support.errors import InputError
from pyvalid.support.files import check_target


@click.command()
@click.argument("source", type=click.Path(path_type=Path), metavar="IN")
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--counts", type=click.Path(path_type=Path), help="The counts that the .rds chain was fitted to.")
@read_options
@prior_options
@click.option(
    "--refit", type=click.Path(path_type=Path), metavar="FIT.nc", help="Also fit the same counts and priors with gibbs."
)
@option("--draws", type=int, help="Most draws to write to an .rds; 0 for all.", shown=DRAWS)
@click.option("--force", is_flag=True, help="Replace earlier output.")
def command(source: Path, out: Path, refit: Path | None, force: bool, **options: Any) -> None:
    """Turn an R BASiCS_Chain (.rds) into a fit, or a fit into one."""
    if refit is not None and check_target(refit, force=force).resolve() in (source.resolve(), out.resolve()):
        raise InputError("--refit needs a path of its own.")
    fit = pyvalid.convert(source, out, force=force, **given(options))
    click.echo(f"{fit}\nSaved: {out}")
    if refit is not None:
        exact = pyvalid.fit(fit.counts, model=fit.model, no_filter=True)
        click.echo(f"{exact}\nSaved: {exact.save(refit, force=force)}")
