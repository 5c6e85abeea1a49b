"""BASiCS's evidence about variable genes: the draws of a fit, which takes all cells alike and believes every count."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.analysis import draws
from pyvalid.analysis.calls.efdr import TOO_RARE, Obstacles
from pyvalid.analysis.variable import MEASURES
from pyvalid.analysis.variable.basics_shares import FROM_NU, Decomposition
from pyvalid.analysis.variable.from_study import LEAST_LONE_COUNT
from pyvalid.analysis.variable.shares import OVERALL
from pyvalid.models.basics.trend import design_matrix
from pyvalid.posterior.fit import Fit
from pyvalid.posterior.summaries import median


@dataclass(frozen=True, eq=False)
class FromDraws:
    fit: Fit
    by: str
    decomposition: Decomposition
    asked_for: bool
    """Whether the user chose this rule. If not, shares that the prior has inflated are left out."""

    def _tested(self, which: slice) -> NDArray[np.float64]:
        """(gene, draw) values of the measure."""
        if self.by == "epsilon":
            return draws.rows(self.fit, "epsilon", which)
        noise = self.decomposition.noise[OVERALL if self.by == "share" else FROM_NU]
        return noise.shares(draws.rows(self.fit, "mu", which), draws.rows(self.fit, "delta", which))[0]

    @property
    def _shape(self) -> tuple[int, ...]:
        return draws.pooled(self.fit, "mu").shape[::-1]

    @property
    def obstacles(self) -> Obstacles:
        return [(TOO_RARE, draws.rarely_seen(self.fit))]

    @cached_property
    def estimates(self) -> pd.DataFrame:
        columns = {name: draws.medians(self.fit, name) for name in ("mu", "delta")}
        columns[MEASURES[self.by]] = draws.in_pieces(lambda which: median(self._tested(which)), *self._shape)
        return pd.DataFrame(columns, self.fit.counts.genes)

    def tails(self, high: float, low: float) -> NDArray[np.float64]:
        def shares_beyond(which: slice) -> list[NDArray]:
            values = self._tested(which)
            return [(values > high).mean(axis=1), (values < low).mean(axis=1)]

        return draws.in_pieces(shares_beyond, *self._shape)

    def rank(self, genes: pd.DataFrame) -> list[NDArray]:
        return [genes[MEASURES[self.by]].to_numpy(), (genes["prob_high"] - genes["prob_low"]).to_numpy()]

    @property
    def remarks(self) -> dict[str, NDArray]:
        if not draws.holds_its_counts(self.fit):
            return {}
        return {"one_cell": _rests_on_one_cell(self.fit.counts.matrix, draws.mean_size_factors(self.fit))}

    @cached_property
    def shares(self) -> pd.DataFrame:
        hidden = self.decomposition.theta_is_inflated and not self.asked_for
        return self.decomposition.table(FROM_NU if hidden else None)

    def trend(self, mu: NDArray) -> NDArray[np.float64] | None:
        """(3, mu): log delta, and the ends of its 95% interval. None without the regression."""
        if "beta" not in self.fit.draws:
            return None
        priors = draws.basics_model(self.fit).priors
        curves = draws.pooled(self.fit, "beta") @ design_matrix(np.log(mu), priors.locations, priors.width)
        return np.quantile(curves, [0.5, 0.025, 0.975], axis=0)


def _rests_on_one_cell(matrix: sparse.csr_array, size_factors: NDArray) -> NDArray[np.bool_]:
    """Whether one count of 4 or more makes up most of a gene's sum of x (x - 1) / k, which is what shows delta."""
    pairs = matrix.astype(float)
    large = pairs.data >= LEAST_LONE_COUNT
    pairs.data *= (pairs.data - 1) / size_factors[pairs.indices]
    total = pairs.sum(axis=1)
    pairs.data *= large
    return pairs.max(axis=1).toarray() > total / 2
