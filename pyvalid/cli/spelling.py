"""Messages name Python arguments, in backticks. On the command line they are shown as its flags."""

import re

import click

_ARGUMENT = re.compile(r"`(\w+)(?:=([^`]+))?`")
_PUNCTUATION = re.compile(r"""["'{}\[\]]""")
_NEEDS_QUOTES = re.compile(r"[\s()<>|&;*?$#]")


def as_flags(message: str, command: click.Command) -> str:
    """For example, `min_ess` becomes --min-ess, `regression=False` --no-regression, and `engine="vi"` --engine vi."""
    family = [command, *getattr(command, "commands", {}).values()]
    options = {each.name: each for member in family for each in member.params if isinstance(each, click.Option)}

    def flag(match: re.Match[str]) -> str:
        name, value = match.groups()
        if (option := options.get(name)) is None:
            return match[0]
        if value == "False" and option.secondary_opts:
            return option.secondary_opts[0]
        if value is None or option.is_flag:
            return option.opts[0]
        plain = _PUNCTUATION.sub("", value).replace("!=: ", "!=").replace(": ", "=").replace(", ", ",")
        return f"{option.opts[0]} {repr(plain) if _NEEDS_QUOTES.search(plain) else plain}"

    return _ARGUMENT.sub(flag, message)
