"""Splitting each gene's variance into counting noise, technical noise, and differences between cells and subjects.

A count is Poisson about a product of independent factors: the cell's capture, its subject's mean and its own level.
If their squared coefficients of variation are t, b and delta, and the mean count is m, that of the counts is

    1 / m   +   t           +   b (1 + t)          +   delta (1 + t) (1 + b).
    counting    technical       between subjects       between cells

Without b this is the decomposition of Vallejos et al. (2015). No prior enters t, which is measured on the cells.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.study.cells.tally import Tally

OVERALL = "overall"
PARTS = {
    "biological": "between cells",
    "between_subjects": "between subjects",
    "technical": "technical",
    "shot_noise": "counting noise",
}
"""Each part's column, and its name in plain words."""


def split_variance(mean: NDArray, delta: NDArray, technical: float, between: NDArray | float = 0.0) -> NDArray:
    """(part, gene) shares, in the order of ``PARTS``."""
    # Each term is multiplied by m, so that a gene without counts is all counting noise.
    terms = delta * (1 + technical) * (1 + between), between * (1 + technical), technical
    parts = np.array([*(term * mean for term in terms), np.ones_like(mean)])
    return parts / parts.sum(axis=0)


def share_table(scopes: Mapping[str, NDArray], genes: pd.Index) -> pd.DataFrame:
    """The results of ``split_variance`` side by side, in columns (scope, part)."""
    columns = pd.MultiIndex.from_product([list(scopes), list(PARTS)], names=["scope", "part"])
    return pd.DataFrame(np.concatenate([*scopes.values()]).T, genes, columns)


def technical_noise(size_factors: NDArray, spike_totals: NDArray, sample: NDArray[np.intp]) -> NDArray[np.float64]:
    """Each sample's t: the squared coefficient of variation of its cells' spike-in totals, less their counting noise.

    Without spike-ins it is that of the size factors, in which capture cannot be told from the cells' own sizes.
    """
    spiked = spike_totals.any()
    values = pd.Series(spike_totals if spiked else size_factors).groupby(sample)
    return ((values.var() - spiked * values.mean()) / values.mean() ** 2).fillna(0).clip(lower=0).to_numpy()


def between_samples(tally: Tally) -> NDArray[np.float64]:
    """Each gene's b, by moments.

    A sample's mean m_s has the variance m_s / sum(k) + delta m_s^2 sum(k^2) / sum(k)^2 from its cells alone. What the
    means vary by beyond that is b m^2. Samples are weighted by their cells.
    """
    means, weight = tally.totals / tally.exposures, tally.cells / tally.cells.sum()
    mean = means @ weight
    noise = means / tally.exposures + tally.rough_delta[:, None] * tally.squares * (means / tally.exposures) ** 2
    return np.maximum((means - mean[:, None]) ** 2 @ weight - noise @ (weight * (1 - weight)), 0) / mean**2
