"""How much the data teach, and how far off the estimates are (Schad, Betancourt and Vasishth 2021).

    z-score      = (posterior mean - truth) / posterior sd
    contraction  = 1 - posterior variance / prior variance

Both are on the unconstrained scale. The prior variance is that of the truths over the simulations.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.posterior.summaries import logged
from pyvalid.replicates.runner import Replicates


def moments(candidates: NDArray, *, positive: bool) -> dict[str, NDArray]:
    """What one simulation keeps of a block's (1 + draw, parameter) values, the first of which is the truth."""
    values = logged(candidates) if positive else candidates
    with np.errstate(all="ignore"):  # A chain that never moved has no z-score.
        sd = values[1:].std(axis=0, ddof=1)
        found = {"truth": values[0], "sd": sd, "z": (values[1:].mean(axis=0) - values[0]) / sd}
        singles = {part: each.astype(np.float32) for part, each in found.items()}
    return {part: np.where(np.isfinite(each), each, np.nan) for part, each in singles.items()}


@dataclass(frozen=True, eq=False)
class Contraction:
    """One block's values, with a row for each simulation and a column for each parameter."""

    z_score: pd.DataFrame
    contraction: pd.DataFrame

    @classmethod
    def of(cls, runs: Replicates, name: str, labels: list[str]) -> Self:
        """From the ``moments`` of the block of that name."""
        truth, sd, z = (
            pd.DataFrame(runs.stack(f"{part}.{name}"), list(runs.records), labels, dtype=float)
            for part in ("truth", "sd", "z")
        )
        prior_variance = truth.var()
        return cls(z, 1 - sd**2 / prior_variance.where(prior_variance > 0))

    def by_parameter(self) -> pd.DataFrame:
        """A right engine's z-scores have a mean of 0, and an sd near 1."""
        z = self.z_score
        return pd.DataFrame({"contraction": self.contraction.mean(), "z_mean": z.mean(), "z_sd": z.std()})
