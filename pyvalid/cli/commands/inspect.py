"""``pyvalid inspect``."""

import json
from pathlib import Path
from typing import Any

import click

from pyvalid.cli.command import Command
from pyvalid.cli.data_options import read_options
from pyvalid.cli.options import given
from pyvalid.support import progress


@click.command("inspect", cls=Command, common="--cell-table --where --batch --layer")
@click.argument("counts", type=click.Path(path_type=Path))
@read_options
@click.option("--no-filter", is_flag=True, expose_value=False, hidden=True)  # So that a fit's options can be pasted.
@click.option("--json", "as_json", is_flag=True, help="Print the sizes as JSON.")
def command(counts: Path, as_json: bool, **options: Any) -> None:
    """Show what is read from COUNTS, before filtering."""
    from pyvalid.data.inspection import inspect

    found = inspect(counts, **given(options))
    sizes = found.to_dict() | {"notes": [*map(progress.respell, found.notes)]}
    click.echo(json.dumps(sizes, indent=2) if as_json else progress.respell(repr(found)))
