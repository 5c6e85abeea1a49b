"""The end of every command that writes a report."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pyvalid.cli.options import NOT_PASSED
from pyvalid.support import progress
from pyvalid.support.files import check_target
from pyvalid.support.provenance import Recorded
from pyvalid.support.tidying import tidying_last

if TYPE_CHECKING:
    import pandas as pd

    from pyvalid.report.result import Result


def report[Kind: "Result"](
    run: Callable[[], Kind],
    out: Path | None,
    *,
    force: bool,
    strict: bool = False,
    show: Callable[[Kind], "pd.DataFrame"] | None = None,
    then: Callable[[Kind], None] = lambda result: None,
) -> None:
    """Check ``out``, run the work, print its finding (and the table that ``show`` picks), save it and exit.

    ``then`` writes the result elsewhere too. If either way of saving fails, the other is still tried.
    """
    if out is not None:
        check_target(out, force=force, folder=True)
    with tidying_last():
        result = run()
        page = result.page()
        try:
            if show is not None:
                print_table(show(result))
            click.echo(str(page))
            print_warnings(result)
        finally:  # A standard output that is full or closed must not cost the user the result.
            try:
                if out is not None:
                    click.echo(f"Report: {result.save(out, force=force)}")
            finally:
                then(result)
    if strict and page.verdict != "pass":
        raise SystemExit(NOT_PASSED)


def print_warnings(result: Recorded) -> None:
    """``--quiet`` hides the notes as they arise, but it is not meant to hide a doubt about the data."""
    is_quiet = click.get_current_context().params.get("progress") is False
    for warning in result.provenance.warnings if result.provenance else ():
        progress.say(warning, show=is_quiet)


def print_table(table: "pd.DataFrame") -> None:
    shown = table.reset_index(drop=all(name is None for name in table.index.names))
    text = shown.to_string(index=False, na_rep="-", float_format=lambda x: f"{x:,.0f}" if abs(x) >= 1e3 else f"{x:.4g}")
    click.echo(text + "\n")
