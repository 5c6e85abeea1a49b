"""BASiCS's split of each gene's variance into biological, technical and shot noise (Vallejos et al. 2015)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.analysis.draws import cell_scale, in_pieces, pooled, rows
from pyvalid.analysis.variable.shares import OVERALL
from pyvalid.posterior.fit import Fit
from pyvalid.posterior.summaries import median

PARTS = ("biological", "technical", "shot_noise")
FROM_NU = "from nu"


@dataclass(frozen=True, eq=False)
class Noise:
    """What some cells add to every gene's variance, in each draw."""

    scale: NDArray[np.float64]
    """The typical cell's counts for each unit of mu."""
    theta: NDArray[np.floating]

    def shares(self, mu: NDArray[np.float64], delta: NDArray[np.float64]) -> tuple[NDArray, NDArray]:
        """The biological and the technical share of the squared coefficient of variation. All are (gene, draw)."""
        biological, total = delta * (1 + self.theta[None, :]), np.reciprocal(self.scale[None, :] * mu)
        total += self.theta[None, :]
        total += biological
        return np.divide(biological, total, out=biological), np.divide(self.theta[None, :], total, out=total)


@dataclass(frozen=True, eq=False)
class Decomposition:
    """It needs the draws of s and theta, and so rests on the prior on s, except in the scope "from nu"."""

    fit: Fit

    @cached_property
    def noise(self) -> dict[str, Noise]:
        """By scope: "overall", "batch <label>" if there are several, and "from nu".

        The last counts all of nu's spread as technical. The data fix nu, so it owes nothing to the prior on s.
        """
        fit, theta = self.fit, pooled(self.fit, "theta")
        batches = fit.counts.batches if len(fit.counts.batches) > 1 else []
        members = [np.flatnonzero(fit.counts.batch_codes == code) for code in range(len(batches))]

        def summarise(draws: slice) -> list[NDArray]:
            s, nu = cell_scale(fit, "s", draws), pooled(fit, "nu")[draws]
            spread = nu.var(axis=1, dtype=float) / nu.mean(axis=1, dtype=float) ** 2
            by_batch = (median(s.take(cells, axis=1)) for cells in members)
            return [median(s), *by_batch, median(cell_scale(fit, "nu", draws)), spread]

        overall, *by_batch, from_nu, spread = in_pieces(summarise, *pooled(fit, "nu").shape)
        return {
            OVERALL: Noise(overall, median(theta)),
            **{f"batch {label}": Noise(by_batch[at], theta[:, at].astype(float)) for at, label in enumerate(batches)},
            FROM_NU: Noise(from_nu, spread),
        }

    def table(self, only: str | None = None) -> pd.DataFrame:
        """Each gene's median shares, in columns (scope, part). Shot noise is what the other two leave."""
        fit, scopes = self.fit, self.noise if only is None else {only: self.noise[only]}

        def typical(which: slice) -> list[NDArray]:
            mu, delta = rows(fit, "mu", which), rows(fit, "delta", which)
            pairs = (map(median, noise.shares(mu, delta)) for noise in scopes.values())
            return [part for first, second in pairs for part in (first, second, 1 - first - second)]

        columns = pd.MultiIndex.from_product([list(scopes), PARTS], names=["scope", "part"])
        return pd.DataFrame(in_pieces(typical, *pooled(fit, "mu").shape[::-1]).T, fit.counts.genes, columns)

    @property
    def theta_is_inflated(self) -> bool:
        """Whether theta is far above what nu's spread allows, which only the prior on s can cause."""
        return self._theta(OVERALL) > 2 * self._theta(FROM_NU)

    @property
    def caveat(self) -> str:
        """How far this fit's shares rest on the prior."""
        text = (
            "The variance shares depend on theta, which the data fix only through the prior on s. Here theta is "
            f"{self._theta(OVERALL):.2g}, and the cells' nu have a squared coefficient of variation of "
            f"{self._theta(FROM_NU):.2g}, which is the most that technical noise can be."
        )
        if self.theta_is_inflated:
            return f"{text} So the prior has inflated the technical share. Read the shares marked '{FROM_NU}'."
        return f"{text} The shares marked '{FROM_NU}' take that upper limit."

    def _theta(self, scope: str) -> float:
        return float(median(self.noise[scope].theta))
