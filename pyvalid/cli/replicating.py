"""Options and the ending of the commands that fit many times."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

from pyvalid.cli.options import engine_option, false_alarm_option, given, output, run_options, strict_option, together
from pyvalid.cli.reporting import report
from pyvalid.support.tidying import tidy

placement_options = together(
    click.option("--scheduler", metavar="ADDRESS", help="Run the fits on this Dask scheduler's workers."),
    click.option(
        "--checkpoint",
        type=click.Path(path_type=Path),
        metavar="DIR",
        help="Keep finished fits here, and resume from them.  [default: OUT.partial, until the report is written]",
    ),
)
check_options = together(
    engine_option,
    run_options,
    placement_options,
    false_alarm_option,
    output("A folder for the report.", metavar="DIR"),
    strict_option,
)
design_options = together(
    click.option("--like", type=click.Path(path_type=Path), metavar="FIT", help="Imitate this fit's size and range."),
    click.option(
        "--drop-empty-cells", is_flag=True, default=None, help="Preprocess as Li et al. do, which biases theta."
    ),
)


def report_replicates(
    run: Callable[..., Any], options: dict[str, Any], show: Callable[[Any], Any] | None = lambda result: result.blocks
) -> None:
    """``report`` for a verb that takes a ``checkpoint``. ``options`` hold ``out``, ``force`` and any ``strict``."""
    from pyvalid.replicates.checkpoint import discard

    out, force, strict = options.pop("out"), options.pop("force"), options.pop("strict", False)
    options = given(options)

    def run_with_own_checkpoint() -> Any:
        folder = Path(f"{out.expanduser().resolve()}.partial")
        tidy(partial(discard, folder))
        return run(checkpoint=folder, **options)

    own = out is not None and "checkpoint" not in options
    report(run_with_own_checkpoint if own else partial(run, **options), out, force=force, strict=strict, show=show)
