"""Choosing among the matrices of one container."""

import re
from collections.abc import Sequence

from pyvalid.support.errors import InputError, some


def says_counts(layer: str) -> bool:
    """Whether a layer's name claims that it holds the raw counts."""
    return bool(re.fullmatch(r"(?i)(raw[ _.]?)?(umi[ _.]?)?(counts?|umis?)([ _.]?raw)?", layer))


def choose_layer(layer: str | None, available: Sequence[str], default: str) -> tuple[str, tuple[str, ...]]:
    """The name of the matrix to read, and the names of the others."""
    chosen = default if layer is None else layer
    if chosen not in available:
        choices = f"Choose one of {some(available, 20)} with `layer`." if available else "The data hold no matrix."
        raise InputError(f"There is no layer called {chosen!r}. {choices}")
    return chosen, tuple(name for name in available if name != chosen)


def choose_place(layer: str | None, places: Sequence[str]) -> tuple[str, str, tuple[str, ...]]:
    """Choose among an AnnData's ``X``, ``layers/NAME`` and ``raw/X``: the place, its name, and the others' names.

    One whose short name is taken, such as a layer called X, goes by its place.
    """
    names: dict[str, str] = {}
    for place in places:
        short = "raw" if place == "raw/X" else place.removeprefix("layers/")
        names[place if short in names else short] = place
    chosen, others = choose_layer(layer, [*names], "X")
    return names[chosen], chosen, others


def refuse_layer(layer: str | None, what: str) -> None:
    """For containers that hold one matrix."""
    if layer is not None:
        raise InputError(f"There is no layer called {layer!r}: {what} holds only one matrix. Leave out `layer`.")
