"""The three outcomes of a check."""

from collections.abc import Iterable
from typing import Literal

type Verdict = Literal["pass", "fail", "inconclusive"]


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """One failure fails the whole, and only passes make a pass. Nothing at all is inconclusive."""
    seen = set(verdicts)
    return "fail" if "fail" in seen else "pass" if seen == {"pass"} else "inconclusive"
