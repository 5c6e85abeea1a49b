"""From posterior probabilities to a list of genes whose expected false discovery rate (EFDR) is bounded."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyvalid.analysis.calls import MIN_PROB
from pyvalid.support.errors import InputError

NO_CALL, NOT_TESTED, WITHHELD = "no call", "not tested", "withheld"
LOW_ESS = "too few effective draws"
UNCHOSEN, MEAN_DIFFERS = "not among the chosen genes", "its mean differs"
LEAST_CELLS = 2
TOO_RARE = f"seen in fewer than {LEAST_CELLS} cells"
UNSETTLED = "its posterior did not settle"

type Obstacles = Iterable[tuple[str, NDArray[np.bool_]]]
"""Reasons for not testing a gene, the weightiest first, each with the genes that it applies to."""


@dataclass(frozen=True, eq=False)
class Calls:
    called: NDArray[np.bool_]
    tested: int
    least_prob: float
    """The lowest probability among the calls. Like ``efdr``, it is NaN if there are none."""
    efdr: float
    """The share of the calls that is expected to be false."""
    efnr: float
    """The share of the other tested genes that is expected to be missed."""

    def facts(self) -> dict[str, Any]:
        rates = {"least_prob": self.least_prob, "efdr": self.efdr, "efnr": self.efnr}
        return {"tested": self.tested, "called": int(self.called.sum()), **rates}


@dataclass(frozen=True)
class Rule:
    """How sure a list of calls has to be."""

    efdr: float
    min_prob: float = MIN_PROB

    def __post_init__(self) -> None:
        if not 0 < self.efdr < 1:
            raise InputError(f"`efdr` is a share above 0 and below 1, such as 0.05, not {self.efdr}.")
        if not 0.5 <= self.min_prob < 1:
            raise InputError(f"`min_prob` must be at least 0.5 and below 1, not {self.min_prob}.")

    def __str__(self) -> str:
        return f"The expected false discovery rate of each list is at most {self.efdr * 100:g}%."

    def call(self, prob: NDArray[np.floating]) -> Calls:
        """The longest list of the most probable genes that keeps to the EFDR. NaN marks a gene that is not tested.

        Genes of equal probability go in together or not at all, so the order of the genes does not matter.
        """
        levels, sizes = np.unique(prob[prob > self.min_prob], return_counts=True)
        levels, sizes = levels[::-1], sizes[::-1]
        rates = np.cumsum((1 - levels) * sizes) / np.cumsum(sizes)
        allowed = np.flatnonzero(rates.round(12) <= self.efdr)  # 1 - 0.95 is a hair above 0.05
        least, efdr = (levels[allowed[-1]], rates[allowed[-1]]) if allowed.size else (np.nan, np.nan)
        called, tested = prob >= least, ~np.isnan(prob)
        others = prob[tested & ~called]
        return Calls(called, int(tested.sum()), float(least), float(efdr), others.mean() if others.size else np.nan)


def too_rare(seen: NDArray[np.integer]) -> tuple[str, NDArray[np.bool_]]:
    """The obstacle of a gene whose counts cannot show how it varies, from the number of cells that it is seen in."""
    return TOO_RARE, seen < LEAST_CELLS


def unsettled(discrepancy: NDArray[np.float64]) -> tuple[str, NDArray[np.bool_]]:
    """The obstacle of a gene whose posterior moved by over an sd in its last correction, where 0.1 is usual."""
    return UNSETTLED, discrepancy > 1


def reasons(obstacles: Obstacles) -> NDArray[np.object_]:
    """Each gene's first obstacle, or "" if it can be tested."""
    texts, masks = zip(*obstacles, strict=True)
    return np.array([*texts, ""], dtype=object)[np.argmax([*masks, np.ones_like(masks[0])], axis=0)]
