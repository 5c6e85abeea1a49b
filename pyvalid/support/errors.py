"""The two failures that users are told about without a traceback."""

from collections.abc import Iterable


class InputError(ValueError):
    """Something that the user gave cannot be used. The command line exits with status 2."""


class EngineError(RuntimeError):
    """An engine failed on valid input. The command line exits with status 1."""


def some(names: Iterable[object], most: int = 5) -> str:
    """Quote the first few names for a message, and count the rest."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest
