"""Splitting each gene's variance into biological, technical and shot noise (Vallejos et al. 2015)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.analysis.draws import cell_scale, median, pieces, pooled, rows
from pyvalid.posterior.fit import Fit

PARTS = ("biological", "technical", "shot_noise")
OVERALL, FROM_NU = "overall", "from nu"


@dataclass(frozen=True, eq=False)
class Noise:
    """What some cells add to every gene's variance, in each draw."""

    scale: NDArray[np.float64]
    """The typical cell's counts for each unit of mu."""
    theta: NDArray[np.floating]

    @classmethod
    def overall(cls, fit: Fit) -> Self:
        return cls(median(cell_scale(fit, "s")), median(pooled(fit, "theta")))

    @classmethod
    def of_batch(cls, fit: Fit, batch: int) -> Self:
        return cls(median(cell_scale(fit, "s")[:, fit.counts.batch_codes == batch]), pooled(fit, "theta")[:, batch])

    @classmethod
    def from_nu(cls, fit: Fit) -> Self:
        """All of nu's spread counted as technical. The data fix nu, so this owes nothing to the prior on s."""
        nu = pooled(fit, "nu")
        return cls(median(cell_scale(fit, "nu")), nu.var(axis=1, dtype=float) / nu.mean(axis=1, dtype=float) ** 2)

    def shares(self, mu: NDArray[np.float64], delta: NDArray[np.float64]) -> tuple[NDArray, NDArray]:
        """The biological and the technical share of the squared coefficient of variation. All are (gene, draw)."""
        scale, theta = self.scale[None, :], self.theta[None, :]
        biological = delta * (1 + theta)
        total = 1 / (scale * mu) + theta + biological
        return biological / total, theta / total


def decompose(fit: Fit) -> pd.DataFrame:
    """Each gene's median shares, in columns (scope, part). Shot noise is what the other two leave.

    The scopes are "overall", "batch <label>" if there are several, and "from nu".
    """
    batches = fit.counts.batches if len(fit.counts.batches) > 1 else []
    scopes = {OVERALL: Noise.overall(fit)}
    scopes |= {f"batch {label}": Noise.of_batch(fit, code) for code, label in enumerate(batches)}
    scopes[FROM_NU] = Noise.from_nu(fit)
    shares = np.empty((len(fit.counts.genes), len(scopes), len(PARTS)))
    for which in pieces(len(shares), len(pooled(fit, "mu"))):
        mu, delta = rows(fit, "mu", which), rows(fit, "delta", which)
        for at, noise in enumerate(scopes.values()):
            biological, technical = map(median, noise.shares(mu, delta))
            shares[which, at] = np.column_stack([biological, technical, 1 - biological - technical])
    columns = pd.MultiIndex.from_product([list(scopes), PARTS], names=["scope", "part"])
    return pd.DataFrame(shares.reshape(len(shares), -1), index=fit.counts.genes, columns=columns)


def theta_is_inflated(fit: Fit) -> bool:
    """Whether theta is far above what nu's spread allows, which only the prior on s can cause."""
    return bool(median(Noise.overall(fit).theta) > 2 * median(Noise.from_nu(fit).theta))


def theta_caveat(fit: Fit) -> str:
    """How far this fit's shares rest on the prior."""
    theta, ceiling = (float(median(noise.theta)) for noise in (Noise.overall(fit), Noise.from_nu(fit)))
    text = (
        "The variance shares depend on theta, which the data fix only through the prior on s. "
        f"Here theta is {theta:.2g}, and the cells' nu have a squared coefficient of variation of {ceiling:.2g}, "
        "which is the most that technical noise can be."
    )
    if theta_is_inflated(fit):
        return (
            f"{text} So the prior has inflated the technical share. Read the shares marked '{FROM_NU}', or fit again "
            f"with --prior b_s={1 / pooled(fit, 'nu').mean():.2g}, which puts s on the scale of nu."
        )
    return f"{text} The shares marked '{FROM_NU}' take that upper limit."
