"""Whether two fits ought to have the same posterior, so that comparing them means something."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pyvalid.checks.crosscheck import departures
from pyvalid.posterior.fit import Fit
from pyvalid.support.errors import InputError, some


def require_same_posterior(first: Fit, second: Fit) -> None:
    """Refuse fits of different data or priors, and name the difference. Refuse one fit given twice, too."""
    if what := first.counts.difference(second.counts):
        raise InputError(f"The two fits are of different data: they differ in {what}.")
    ours, theirs = first.model.describe(), second.model.describe()
    for name in departures.estimated_by_basics(first, second):  # a failed comparison says that these differed
        for description in (ours, theirs):
            description["priors"].pop(name, None)
    if what := _first_difference(ours, theirs):
        raise InputError(f"The two fits are of different models, so their posteriors should differ: {what}.")
    starts = ([fit.flat(name)[0, :4] for fit in (first, second)] for name in first.model.parameters)
    if all(np.array_equal(a, b, equal_nan=True) for a, b in starts):
        raise InputError("The two fits share their draws, so they could not disagree. Give one of them another `seed`.")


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
