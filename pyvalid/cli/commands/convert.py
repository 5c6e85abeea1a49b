from pathlib import Path
from typing import Any

import click

import pyvalid
from pyvalid.cli.command import Command
from pyvalid.cli.data_options import read_options
from pyvalid.cli.invocation import command_line
from pyvalid.cli.options import given, option, pairs, prior_options
from pyvalid.engines.convert import DRAWS
from pyvalid.support.errors import InputError
from pyvalid.support.files import check_target, protecting
from pyvalid.support.provenance import typed_as

_FILE = click.Path(path_type=Path)


@click.command(cls=Command, common="--counts --object --name --like --refit")
@click.argument("source", type=_FILE, metavar="IN")
@click.argument("out", type=_FILE)
@click.option("--counts", type=_FILE, help="The counts that the draws were fitted to. A chain from R needs none.")
@read_options
@prior_options
@click.option("--object", "object_name", metavar="NAME", help="Which chain to read, from an .rda with several.")
@click.option(
    "--name",
    "names",
    multiple=True,
    callback=pairs,
    metavar="OURS=THEIRS",
    help="The ArviZ variable or formula that gives a block, such as mu=exp(log_mu).",
)
@click.option("--like", type=_FILE, metavar="FIT.nc", help="For ArviZ draws, take the counts and priors of this fit.")
@click.option("--refit", type=_FILE, metavar="FIT.nc", help="Also fit the same counts and priors with pyvalid.")
@option("--draws", type=int, help="Most draws to write to an .rds; 0 for all.", shown=DRAWS)
@click.option("--force", is_flag=True, help="Replace earlier output.")
def command(source: Path, out: Path, refit: Path | None, force: bool, **options: Any) -> None:
    """Turn a BASiCS_Chain (.rds, .rda) or an ArviZ file into a fit, or a fit into a chain (.rds)."""
    from pyvalid.posterior.excerpts import require_whole

    with protecting([source, *(value for value in options.values() if isinstance(value, Path))]):
        if refit is not None and check_target(refit, force=force).resolve() == out.resolve():
            raise InputError("--refit needs a path of its own.")
    typed = command_line(click.get_current_context())
    with typed_as(typed):
        fit = pyvalid.convert(source, out, force=force, **given(options))
    click.echo(f"{fit}\nSaved: {out}")
    if refit is not None:
        require_whole(fit, "--refit")
        with typed_as(typed):
            exact = pyvalid.fit(fit.counts, model=fit.model, no_filter=True)
        click.echo(f"{exact}\nSaved: {exact.save(refit, force=force)}")
