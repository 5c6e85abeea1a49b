"""The parts of scripts/benchmark.py.

A part is a module of ``lists`` or ``fits``, whose docstring starts with a line that says what it measures. Its function
``measure(bench)`` yields tables and sentences, which are printed as they come. A module whose name starts with an
underscore is not a part.
"""

import ast
from pathlib import Path

_HERE = Path(__file__).parent
_FILES = {path.stem: path for kind in ("lists", "fits") for path in sorted((_HERE / kind).glob("[a-z]*.py"))}

PARTS = {name: f"{__name__}.{path.parent.name}.{name}" for name, path in _FILES.items()}
"""The module of each part."""
DEFAULT = [name for name, path in _FILES.items() if path.parent.name == "lists" and name != "atlas"]
"""The atlas needs 10 GB of disk, and most parts about fits need BASiCS or take hours."""


def summary(part: str) -> str:
    """The first line of a part's docstring, read without importing it."""
    return (ast.get_docstring(ast.parse(_FILES[part].read_text())) or "").partition("\n")[0]
