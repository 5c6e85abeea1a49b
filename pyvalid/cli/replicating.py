"""Options and the ending of the commands that fit many times."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

from pyvalid.cli import options as shared
from pyvalid.cli.commands.simulate import size_options
from pyvalid.cli.options import given, option, together
from pyvalid.cli.reporting import report
from pyvalid.support.tidying import tidy

_PATH = click.Path(path_type=Path)
_KEEP = "Keep finished fits here, and resume from them."

placement_options = together(
    option("--scheduler", metavar="ADDRESS", help="Run the fits on this Dask scheduler's workers."),
    option("--checkpoint", type=_PATH, metavar="DIR", help=_KEEP, shown="OUT.partial, until the report is written"),
)
check_options = together(
    shared.engine_option,
    shared.run_options,
    placement_options,
    shared.false_alarm_option,
    shared.output("A folder for the report.", metavar="DIR"),
    shared.strict_option,
)
design_options = together(
    size_options,
    shared.model_options,
    option("--like", type=_PATH, metavar="FIT", help="Imitate this fit's size and range."),
    option("--simulator", type=_PATH, metavar="FILE", help="Make the data with simulate() in this .py or .R file."),
    option("--drop-empty-cells", is_flag=True, help="Preprocess as Li et al. do, which biases theta."),
)


def report_replicates(
    run: Callable[..., Any], options: dict[str, Any], show: Callable[[Any], Any] | None = lambda result: result.blocks
) -> None:
    """``report`` for a verb that takes a ``checkpoint``. ``options`` hold ``out``, ``force`` and any ``strict``."""
    from pyvalid.support.checkpoint import discard

    out, force, strict = options.pop("out"), options.pop("force"), options.pop("strict", False)
    options = given(options)

    def run_with_own_checkpoint() -> Any:
        folder = Path(f"{out.expanduser().resolve()}.partial")
        tidy(partial(discard, folder))
        return run(checkpoint=folder, **options)

    own = out is not None and "checkpoint" not in options
    report(run_with_own_checkpoint if own else partial(run, **options), out, force=force, strict=strict, show=show)
