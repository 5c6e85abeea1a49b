"""Whether genes still move together once each has been fitted alone."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from pyvalid.report.verdict import Verdict
from pyvalid.study.cells.residuals import residuals

FALSE_ALARM = 0.01
_PAIRS_LISTED = 1000


@dataclass(frozen=True, eq=False)
class ResidualCorrelation:
    """Correlations of the cells' residuals, as ``programs`` defines them."""

    correlations: NDArray[np.floating]
    """One for each pair of the genes."""
    n_genes: int
    n_cells: int
    dependent: int
    """How many pairs are correlated beyond doubt, at ``FALSE_ALARM`` over all the pairs."""
    pairs: pd.DataFrame
    """The strongest."""

    @classmethod
    def of(cls, genes: pd.Index, counts: NDArray, mean: NDArray, dispersion: NDArray) -> Self:
        """From (gene, cell) counts and their fitted negative binomial."""
        rows = residuals(counts, mean, dispersion).astype(float)
        rows -= rows.mean(axis=1, keepdims=True)
        rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9)
        first, second = np.triu_indices(len(genes), 1)
        r = (rows @ rows.T)[first, second]
        # Under independence r has the variance 1 / (n - 1). Where rare counts happen to meet in a few cells, the sum of
        # its squared terms is larger than that, and takes its place.
        variance = np.maximum((rows**2 @ rows.T**2)[first, second], 1 / max(counts.shape[1] - 1, 1))
        tail = special.chdtrc(1, r**2 / variance)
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
