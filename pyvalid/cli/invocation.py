"""The command line, as a result records it."""

import shlex
from collections.abc import Iterator, Mapping
from typing import Any

import click
from click.core import ParameterSource

from pyvalid.support.provenance import INCIDENTAL, without_folder


def command_line(ctx: click.Context) -> str:
    """What was typed, with files by their names alone, and without the options that cannot change the result."""
    words = ["pyvalid", *_names(ctx)]
    for param in ctx.command.params:
        name = param.name or ""
        is_typed = ctx.get_parameter_source(name) is ParameterSource.COMMANDLINE
        if is_typed and name in ctx.params and (name not in INCIDENTAL or isinstance(param, click.Argument)):
            words += [str(without_folder(word)) for word in _words(param, ctx.params[name])]
    return shlex.join(words)


def _names(ctx: click.Context) -> list[str]:
    return [] if ctx.parent is None else [*_names(ctx.parent), ctx.info_name or ""]


def _words(param: click.Parameter, value: Any) -> Iterator[Any]:
    if isinstance(param, click.Option) and param.is_flag:
        yield (param.opts if value else param.secondary_opts or param.opts)[0]
        return
    if isinstance(value, Mapping):
        value = [f"{key}={each}" for key, each in value.items()]
    for one in value if param.multiple and isinstance(value, list | tuple) else [value]:
        yield from param.opts[:1] if isinstance(param, click.Option) else ()
        yield from one if isinstance(one, list | tuple) else [one]
