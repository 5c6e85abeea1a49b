"""Options that several commands share. Their names are the API's keyword arguments."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from pyvalid.checks import FALSE_ALARM
from pyvalid.cli.invocation import command_line
from pyvalid.engines import ENGINES, GUIDES, INITS, MIN_ESS, RESTARTS, SEED
from pyvalid.support.files import protecting
from pyvalid.support.provenance import typed_as

type Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

NOT_PASSED = 3
_OUTPUTS = ("out", "save", "per_sample")


def together(*options: Decorator) -> Decorator:
    """One decorator that adds several options, in this order."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


def option(*names: str, help: str, shown: object = None, **settings: Any) -> Decorator:
    """An option that stays None unless it is given. ``shown`` is the API's default, for the help alone."""
    if isinstance(shown, tuple):
        shown = ", ".join(f"{each:g}" for each in shown)
    default = "" if shown is None else f"  [default: {f'{shown:.4g}' if isinstance(shown, float) else shown}]"
    return click.option(*names, help=help + default, **{"default": None} | settings)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Leave out the options that the user did not set, so that the API's defaults are the only ones."""
    return {name: value for name, value in options.items() if value is not None and value != {}}


def pairs(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    """Parse a repeatable NAME=VALUE option."""
    parsed: dict[str, str] = {}
    for text in values:
        name, equals, value = text.partition("=")
        if not (name and equals):
            raise click.BadParameter(f"{text!r} is not of the form {param.metavar}.")
        if name in parsed:
            raise click.BadParameter(f"{name!r} is given twice.")
        parsed[name] = value
    return parsed


def _summed(ctx: click.Context, param: click.Parameter, formulas: tuple[str, ...]) -> str | None:
    return " + ".join(filter(None, (formula.strip().removeprefix("~").strip() for formula in formulas))) or None


def output(what: str, **settings: Any) -> Decorator:
    """``--out`` and ``--force``. Every other path that the command is given is an input, which they cannot replace."""

    def guard(command: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(command)
        def guarded(**options: Any) -> Any:
            paths = [each for name, each in options.items() if isinstance(each, Path) and name not in _OUTPUTS]
            with protecting([*paths, options.get("engine")]), typed_as(command_line(click.get_current_context())):
                return command(**options)

        return guarded

    return together(
        guard,
        click.option("--out", type=click.Path(path_type=Path), help=what, show_default=True, **settings),
        click.option("--force", is_flag=True, help="Replace earlier output."),
    )


prior_options = together(
    click.option("--contamination", type=float, metavar="EPS", help="Weight of the Gamma prior on delta, from 0 to 1."),
    click.option("--prior", "priors", multiple=True, callback=pairs, metavar="NAME=VALUE", help="Set a prior."),
    click.option("--preset", type=click.Choice(["paper"]), help="The priors of Li et al. (2021)."),
)
model_options = together(
    option("--regression/--no-regression", help="Regress log delta on log mu, unless it is turned off."), prior_options
)
adjust_option = click.option(
    "--adjust",
    multiple=True,
    callback=_summed,
    metavar="FORMULA",
    help="Covariates, such as 'sex + age'. If it is repeated, they add up.",
)
seed_option = option("--seed", type=click.IntRange(min=0), help="The same seed gives the same result.", shown=SEED)
jobs_option = option("--jobs", type=int, help="How much runs at once. Without it, every core is used.")
progress_option = option("--progress/--quiet", help="Show progress, unless it is turned off.")
vi_options = together(
    option("--guide", type=click.Choice(GUIDES), help="VI's approximation.", shown=GUIDES[0]),
    option("--init", type=click.Choice(INITS), help="Where VI starts.", shown=INITS[0]),
    option("--restarts", type=int, help="Starts that VI chooses between.", shown=RESTARTS),
    option("--steps", type=int, help="Plain Adam steps for VI. Without it, VI runs until converged."),
)
_ENGINE_HELP = f"The sampler: {', '.join(ENGINES)}, or an R file of your own. Without it, the model's usual one."
engine_option = together(option("--engine", metavar="NAME|FILE.R", help=_ENGINE_HELP), vi_options)
run_options = together(
    option("--chains", type=int, help="Number of chains."),
    option("--warmup", type=int, help="Tuning iterations of each chain."),
    option("--draws", type=int, help="Stored draws of each chain. Without it, JAX engines run until converged."),
    option("--thin", type=int, help="Iterations for each stored draw."),
    option("--min-ess", type=float, help="Least bulk ESS that counts as converged.", shown=MIN_ESS),
    seed_option,
    jobs_option,
    progress_option,
)
strict_option = click.option("--strict", is_flag=True, help=f"Exit with status {NOT_PASSED} unless it passes.")
false_alarm_option = option(
    "--false-alarm", type=float, metavar="RATE", help="How often a correct posterior may fail.", shown=FALSE_ALARM
)
