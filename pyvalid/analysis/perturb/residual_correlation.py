"""Whether genes still move together once each has been fitted alone."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from pyvalid.report.verdict import Verdict

FALSE_ALARM = 0.01
_PAIRS_LISTED = 1000


@dataclass(frozen=True, eq=False)
class ResidualCorrelation:
    """Correlations of randomised quantile residuals, which are standard Normal under the model at any depth."""

    correlations: NDArray[np.floating]
    """One for each pair of the genes."""
    n_genes: int
    n_cells: int
    dependent: int
    """How many pairs are correlated beyond doubt, at ``FALSE_ALARM`` over all the pairs."""
    pairs: pd.DataFrame
    """The strongest."""

    @classmethod
    def of(cls, genes: pd.Index, counts: NDArray, mean: NDArray, dispersion: NDArray, rng: np.random.Generator) -> Self:
        """From (gene, cell) counts and their fitted negative binomial."""
        size, success = 1 / dispersion, 1 / (1 + dispersion * mean)
        below, upto = (
            np.where(x > 0, special.betainc(size, np.maximum(x, 1), success), 0) for x in (counts, counts + 1)
        )
        residuals = special.ndtri(np.clip(below + rng.random(counts.shape) * (upto - below), 1e-9, 1 - 1e-9))
        first, second = np.triu_indices(len(genes), 1)
        r = np.atleast_2d(np.corrcoef(residuals))[first, second]
        # Under independence, r^2 is Beta(1/2, (n - 2) / 2).
        tail = special.betainc(max(counts.shape[1] - 2, 1e-9) / 2, 0.5, np.clip(1 - r**2, 0, 1))
        adjusted, top = np.minimum(tail * len(r), 1), np.argsort(-np.abs(r))[:_PAIRS_LISTED]
        pairs = {"first": genes[first[top]], "second": genes[second[top]], "r": r[top], "p_adjusted": adjusted[top]}
        return cls(r, len(genes), counts.shape[1], int((adjusted < FALSE_ALARM).sum()), pd.DataFrame(pairs))

    @property
    def excess(self) -> float:
        """The root-mean-square correlation, after taking off what chance gives."""
        squares = self.correlations**2 - 1 / (self.n_cells - 1)
        return float(np.sqrt(max(squares.mean(), 0))) if len(squares) else np.nan

    @property
    def verdict(self) -> Verdict:
        """Whether the genes are independent."""
        return "fail" if self.dependent else "pass" if len(self.pairs) else "inconclusive"

    def __str__(self) -> str:
        if not len(self.correlations):
            return "One gene has no other to be correlated with."
        return (
            f"{self.dependent:,} of {len(self.correlations):,} pairs among {self.n_genes:,} genes are correlated "
            f"beyond doubt after the fit. The typical correlation beyond chance is {self.excess:.2f}."
        )
