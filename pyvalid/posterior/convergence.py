"""When a set of chains counts as converged."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from pyvalid.posterior.diagnostics import bulk_ess_and_rhat

_FALSE_ALARM = 0.01


@dataclass(frozen=True, eq=False)
class Convergence:
    """Bulk ESS and R-hat of every parameter, by block, and the standard that they are held to."""

    ess: Mapping[str, NDArray]
    rhat: Mapping[str, NDArray]
    chains: int
    min_ess: float

    @classmethod
    def of(cls, draws: Mapping[str, NDArray], *, min_ess: float) -> Self:
        """Diagnose blocks of draws, each (chain, draw, ...)."""
        ess, rhat = {}, {}
        for name, block in draws.items():
            ess[name], rhat[name] = bulk_ess_and_rhat(block)
        return cls(ess, rhat, len(next(iter(draws.values()))), min_ess)

    @property
    def rhat_limit(self) -> float:
        """The R-hat that agreeing chains at the least ESS exceed for any parameter in 1% of runs; at least 1.01.

        With m half chains, (R-hat^2 - 1) ESS (m - 1) / m is about chi-squared on m - 1 degrees of freedom.
        """
        halves = 2 * self.chains
        tests = 2 * sum(block.size for block in self.rhat.values())  # each R-hat is the larger of bulk and tail
        excess = special.chdtri(halves - 1, _FALSE_ALARM / tests) * halves / (halves - 1) / self.min_ess
        return max(1.01, float(np.sqrt(1 + excess)))

    @property
    def least_ess(self) -> float:
        """NaN if any parameter has no ESS."""
        return float(np.min([block.min() for block in self.ess.values()]))

    def unconverged(self, name: str) -> NDArray[np.bool_]:
        """Which parameters of a block fall short. One whose diagnostics are undefined does."""
        return ~((self.ess[name] >= self.min_ess) & (self.rhat[name] <= self.rhat_limit))

    def unconverged_genes(self, names: Iterable[str]) -> NDArray[np.bool_]:
        """Which genes fall short in any of these blocks, each of which has one parameter for each gene."""
        return np.any([self.unconverged(name) for name in names], axis=0)

    @property
    def converged(self) -> bool:
        return not any(self.unconverged(name).any() for name in self.ess)

    def table(self) -> pd.DataFrame:
        """One row for each block."""
        rows = {
            name: {
                "parameters": ess.size,
                "least_ess": ess.min(),
                "median_ess": np.median(ess),
                "largest_rhat": self.rhat[name].max(),
                "unconverged": int(self.unconverged(name).sum()),
            }
            for name, ess in self.ess.items()
        }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("block")

    def __str__(self) -> str:
        if self.converged:
            rhat = max(block.max() for block in self.rhat.values())
            return f"Converged: least bulk ESS {self.least_ess:,.0f}, largest R-hat {rhat:.3f}."
        short = [
            f"{name} ({row.unconverged:,.0f} of {row.parameters:,.0f}; "
            + ("no usable draws)" if np.isnan(row.least_ess) else f"least ESS {row.least_ess:,.0f})")
            for name, row in self.table().query("unconverged > 0").iterrows()
        ]
        standard = f"a bulk ESS of {self.min_ess:,.0f} and an R-hat below {self.rhat_limit:.3f}"
        return f"NOT CONVERGED: {', '.join(short)} fell short of {standard}."
