"""Write the parts of the manual that have a source elsewhere: the command reference, and the README's figures.

    .venv/bin/python scripts/write_docs.py

The command reference comes from the commands' own help. The README's table is the rows of the benchmark table that
have a ratio in bold. A test fails when either is out of date.
"""

import re
from collections.abc import Iterator
from inspect import cleandoc
from pathlib import Path

import click

from pyvalid.cli import main
from pyvalid.cli.command import Command

ROOT = Path(__file__).parents[1]
_OPENING = """# Commands

This page is written by `scripts/write_docs.py` from `pyvalid COMMAND --help`. [Python](api.md) has the functions of
the same names. Each table starts with the common options. The others that several commands share are under
[Shared options](#shared-options).
"""
# An option that this many commands have, with the same help, is shared.
_SHARED_BY = 3

type Option = tuple[str, str]


def commands(group: click.Group = main, path: str = "pyvalid") -> Iterator[click.Context]:
    parent = click.Context(group, info_name=path)
    for name in group.list_commands(parent):
        command = group.get_command(parent, name)
        assert command is not None
        if isinstance(command, click.Group):
            yield from commands(command, f"{path} {name}")
        else:
            yield click.Context(command, parent, name)


def options(context: click.Context) -> list[Option]:
    """In the order of the help."""
    if isinstance(context.command, Command):
        rows = [row for _, section in context.command.sections(context) for row in section]
        return [row for row in rows if "--help" not in row[0]]
    own = (each for each in context.command.params if isinstance(each, click.Option))
    return list(filter(None, (each.get_help_record(context) for each in own)))


def table(rows: list[Option]) -> str:
    lines = [f"`{flag}`\0{' '.join(text.split())}".replace("|", r"\|").replace("\0", " | ") for flag, text in rows]
    return "\n".join(["| Option | Meaning |", "|---|---|", *(f"| {line} |" for line in lines)])


def command_reference() -> str:
    every = [option for context in commands() for option in options(context)]
    shared = [option for option in dict.fromkeys(every) if every.count(option) >= _SHARED_BY]
    parts = [_OPENING.rstrip()]
    for context in commands():
        usage = " ".join([context.command_path, *context.command.collect_usage_pieces(context)])
        parts += [f"## {context.command_path.removeprefix('pyvalid ')}", f"`{usage}`"]
        parts.append(cleandoc(context.command.help or "").replace("\b\n", ""))
        common = options(context)[: len(getattr(context.command, "common", ()))]
        if own := [option for option in options(context) if option in common or option not in shared]:
            parts.append(table(own))
        if flags := [f"`{option[0].split()[0]}`" for option in options(context) if option not in own]:
            parts.append(f"Shared options: {', '.join(flags)}.")
    return "\n\n".join([*parts, "## Shared options", table(shared)]) + "\n"


def readme() -> str:
    rows = re.findall(r"^\|.*", (ROOT / "docs/methods/benchmarks.md").read_text(), re.MULTILINE)
    headline = "\n".join([*rows[:2], *(row for row in rows if "**" in row)])
    old = (ROOT / "README.md").read_text()
    return re.sub(r"^\| Work \|.*?(?=\n\n)", lambda _: headline, old, count=1, flags=re.MULTILINE | re.DOTALL)


GENERATED = {ROOT / "docs/reference/commands.md": command_reference, ROOT / "README.md": readme}

if __name__ == "__main__":
    for path, text in GENERATED.items():
        path.write_text(text())
