"""Whether two fits ought to have the same posterior, so that comparing them means something."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pyvalid.checks.crosscheck import departures
from pyvalid.posterior.excerpts import shared_part
from pyvalid.posterior.fit import Fit
from pyvalid.support.errors import InputError, some


def comparable(first: Fit, second: Fit) -> tuple[Fit, Fit]:
    """The two fits over the genes and cells that they share, which is all of them unless one is part of a chain.

    Refuse fits of different data or priors, and name the difference. Refuse one fit given twice, too.
    """
    fits = first, second = shared_part(first, second)
    if what := first.counts.difference(second.counts) or _other_covariate(first, second):
        raise InputError(f"The two fits are of different data: they differ in {what}.")
    ours, theirs = first.model.describe(), second.model.describe()
    for name in departures.estimated_by_basics(first, second):  # a failed comparison says that these differed
        for description in (ours, theirs):
            description.get("priors", {}).pop(name, None)
    if not two_programs(fits) and (what := _first_difference(ours, theirs)):
        raise InputError(f"The two fits are of different models, so their posteriors should differ: {what}.")
    starts = ([fit.flat(name)[0, :4] for fit in fits] for name in shared_blocks(fits))
    if all(np.array_equal(a, b, equal_nan=True) for a, b in starts):
        raise InputError("The two fits share their draws, so they could not disagree. Give one of them another `seed`.")
    return fits


def two_programs(fits: tuple[Fit, Fit]) -> bool:
    """Whether a user's program is set against another model. Only their draws can tell if those are one posterior."""
    first, second = (fit.model.describe().get("code") for fit in fits)
    return first != second


def shared_blocks(fits: tuple[Fit, Fit]) -> list[str]:
    """The blocks that both fits have. Two programs may each have others, such as the z-scores of a non-centred form."""
    first, second = (fit.model.parameters for fit in fits)
    if not (names := [name for name in first if name in second]):
        raise InputError(
            f"The two fits have no parameter in common: one has {some(first)} and the other {some(second)}. Give what "
            "should agree the same name in both programs, with numpyro.deterministic if need be."
        )
    for name in names:
        ours, theirs = (fit.draws[name].shape[2:] for fit in fits)
        if [size for size in ours if size > 1] != [size for size in theirs if size > 1]:
            raise InputError(f"{name} has the shape {ours} in the first fit and {theirs} in the second.")
    return names


def _other_covariate(first: Fit, second: Fit) -> str | None:
    """Name a column of the cell table that both models can read, and that is not the same in both."""
    ours, theirs = (fit.model.covariates(fit.counts) for fit in (first, second))
    for name in ours.columns.intersection(theirs.columns):
        if not (
            ours[name].astype(str).equals(theirs[name].astype(str))
            or _close(ours[name].to_numpy(), theirs[name].to_numpy())
        ):
            return f"the cells' {name!r}"
    return None


def _first_difference(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> str | None:
    for key in ours | dict(theirs):  # type: ignore[operator]
        a, b = ours.get(key), theirs.get(key)
        if isinstance(a, Mapping) and isinstance(b, Mapping):
            if what := _first_difference(a, b):
                return what
        elif a != b and not _close(a, b):
            return f"{key} is {_short(a)} in the first and {_short(b)} in the second"
    return None


def _close(a: Any, b: Any) -> bool:
    """Priors estimated from the same counts on two machines may differ in the last digits."""
    try:
        return np.size(a) * np.size(b) > 0 and bool(np.allclose(a, b, rtol=1e-9, atol=1e-12))
    except (TypeError, ValueError):
        return False


def _short(value: Any) -> str:
    return f"[{some(value, 3)}]".replace("'", "") if isinstance(value, list) else str(value)
