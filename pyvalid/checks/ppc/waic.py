"""Which of two models predicts the same counts better, by the widely applicable information criterion."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.checks.ppc.gene_groups import GeneGroup, over_groups
from pyvalid.engines.settings import Settings
from pyvalid.posterior.fit import Fit


@dataclass(frozen=True, eq=False)
class WaicComparison:
    """Two models of the same counts, by how well each predicts them."""

    names: tuple[str, str]
    genes: pd.DataFrame
    """Each gene's expected log predictive density (WAIC) under both, and the first less the second."""

    @classmethod
    def of(cls, first: Fit, second: Fit, draws: int, settings: Settings) -> Self:
        names = str(first.model), str(second.model)
        ours, theirs = (np.concatenate(list(over_groups(fit, _waic, draws, settings))) for fit in (first, second))
        genes = pd.DataFrame({"first": ours, "second": theirs, "difference": ours - theirs}, index=first.counts.genes)
        return cls(names if names[0] != names[1] else ("The first fit", "the second fit"), genes)

    @property
    def difference(self) -> tuple[float, float]:
        """The total, and its standard error over the genes."""
        each = self.genes["difference"]
        return float(each.sum(skipna=False)), float(each.std(skipna=False) * np.sqrt(len(each)))

    def __str__(self) -> str:
        total, error = self.difference
        if not np.isfinite(total + error):
            return f"{' and '.join(self.names)} cannot be compared: it takes two genes, and a finite WAIC for each."
        figures = f"a difference in expected log predictive density of {abs(total):,.1f}, standard error {error:,.1f}"
        if abs(total) <= 2 * error:
            return f"{self.names[0]} and {self.names[1]} predict these counts about equally well ({figures})."
        return f"{self.names[total < 0]} predicts these counts better than {self.names[total > 0]} ({figures})."


def _waic(group: GeneGroup, _: np.random.Generator) -> NDArray:
    """Each gene's sum over the cells of log E[p(count)] - Var[log p(count)], over the draws (Watanabe 2010)."""
    pooled, (total, squares) = np.full(group.counts.matrix.shape, -np.inf), np.zeros((2, *group.counts.matrix.shape))
    for values in group.draws:
        mass = group.model.pointwise_log_likelihood(values, group.counts)
        pooled, total, squares = np.logaddexp(pooled, mass), total + mass, squares + mass**2
    draws = len(group.draws)
    return (pooled - np.log(draws) - (squares - total**2 / draws) / (draws - 1)).sum(axis=1)
