"""The command line: parsing and printing only. Commands import the heavy libraries when they run."""

import atexit
import errno
import gc
import os
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

import click

from pyvalid import __version__
from pyvalid.cli import commands
from pyvalid.cli.spelling import as_flags
from pyvalid.support import progress
from pyvalid.support.errors import EngineError, InputError
from pyvalid.support.memory import fit_address_space, reuse_freed_memory

# Each is the function `command` in the module of that name, with underscores for hyphens.
COMMANDS = [module.name.replace("_", "-") for module in iter_modules(commands.__path__)]


def _exit_on_lost_interrupt(otherwise: Callable[[Any], object], unraisable: Any) -> None:
    """Python drops a Ctrl-C that lands in a callback of the garbage collector or of an import, and runs on."""
    if unraisable.exc_type is KeyboardInterrupt:
        click.echo("\nInterrupted.", err=True)
        os._exit(130)
    otherwise(unraisable)


def _refuse_repeats(command: click.Command, name: str | None, args: list[str], parent: click.Context) -> None:
    """Of an option that is given twice, click would keep the last value and say nothing."""
    ctx = click.Context(command, parent, name, resilient_parsing=True)
    _, rest, given = command.make_parser(ctx).parse_args([*args])
    for option in given:
        if isinstance(option, click.Option) and not option.multiple and given.count(option) > 1:
            flags = " or ".join([option.opts[-1], *option.secondary_opts])
            raise click.UsageError(f"{flags} is given {given.count(option)} times. Give it once.", ctx)
    if isinstance(command, click.Group) and rest and (inner := command.get_command(ctx, rest[0])):
        _refuse_repeats(inner, rest[0], rest[1:], ctx)


class _Commands(click.Group):
    def main(self, *args: Any, **options: Any) -> Any:
        try:
            return super().main(*args, **options)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            # Files explain their own failures, so this is standard output. Python would try it again at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            progress.say(f"Error: Cannot print the result: {error.strerror}.")
            sys.exit(2)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return import_module(f"{commands.__name__}.{cmd_name.replace('-', '_')}").command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        if command is not None:
            if not ctx.resilient_parsing:  # as it is while a shell completes the line
                _refuse_repeats(command, name, rest, ctx)
            ctx.call_on_close(partial(setattr, progress, "respell", progress.respell))
            progress.respell = partial(as_flags, command=command)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        ctx.call_on_close(partial(setattr, sys, "unraisablehook", sys.unraisablehook))
        sys.unraisablehook = partial(_exit_on_lost_interrupt, sys.unraisablehook)
        try:
            fit_address_space()
            reuse_freed_memory()
            return super().invoke(ctx)
        except MemoryError:
            progress.say("Error: The memory ran out. Use fewer genes, cells or --jobs, or raise the limit on memory.")
            ctx.exit(1)
        except (InputError, EngineError) as error:
            click.echo(f"Error: {progress.respell(str(error))}", err=True)
            ctx.exit(2 if isinstance(error, InputError) else 1)
        except KeyboardInterrupt as interrupt:
            click.echo("\n".join(["\nInterrupted.", *getattr(interrupt, "__notes__", [])]), err=True)
            ctx.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="pyvalid")
def main() -> None:
    """Find the genes whose expression or variability differs between conditions, and whether to trust the result.

    For a study of several subjects, start with inspect, compare and validate. For BASiCS itself, start with fit.
    """
    # The libraries hold many objects and little garbage. Searching them often, and at exit, would take 0.3 s.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
