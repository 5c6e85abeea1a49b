"""When a set of chains counts as converged."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from pyvalid.models.model import Parameter
from pyvalid.posterior.diagnostics import bulk_ess_and_rhat

_FALSE_ALARM = 0.01


@dataclass(frozen=True, eq=False)
class Convergence:
    """Bulk ESS and R-hat of every parameter, by block, and the standard that they are held to."""

    ess: Mapping[str, NDArray]
    rhat: Mapping[str, NDArray]
    chains: int
    min_ess: float
    divergences: int = 0
    """How many of the sampler's trajectories diverged. Any means that it may have missed a part of the posterior."""
    diverged: Mapping[str, NDArray[np.bool_]] = field(default_factory=dict)
    """By block, the parameters that those put in doubt."""

    @classmethod
    def of(cls, draws: Mapping[str, NDArray], *, min_ess: float, derived: Collection[str] = ()) -> Self:
        """Diagnose blocks of draws, each (chain, draw, ...). A constant in a ``derived`` block is known exactly."""
        ess, rhat = {}, {}
        for name, block in draws.items():
            ess[name], rhat[name] = bulk_ess_and_rhat(block)
            if name in derived:
                constant = block.min(axis=(0, 1)) == block.max(axis=(0, 1))
                ess[name][constant], rhat[name][constant] = max(np.prod(block.shape[:2]), min_ess), 1
        return cls(ess, rhat, len(next(iter(draws.values()))), min_ess)

    def with_divergences(self, details: Mapping[str, Any], parameters: Mapping[str, Parameter]) -> Self:
        """Add the ``divergences`` in a run's details. Those counted as ``gene_divergences`` touch only their gene."""
        counts = np.asarray(details.get("gene_divergences", details.get("divergences") or 0))
        diverged = {}
        for name, ess in self.ess.items():
            dims = parameters[name].dims
            if counts.ndim and "gene" in dims:
                touched = counts.reshape([-1 if dim == "gene" else 1 for dim in dims])
            else:
                touched = counts.sum()
            diverged[name] = np.broadcast_to(touched > 0, ess.shape)
        return replace(self, divergences=int(counts.sum()), diverged=diverged)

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
        """Which parameters of a block fall short, or rest on a trajectory that diverged."""
        return self._short(name) | self.diverged.get(name, False)

    def _short(self, name: str) -> NDArray[np.bool_]:
        """Of the standard for ESS and R-hat. A parameter whose diagnostics are undefined is."""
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
            f"{name} ({count:,} of {ess.size:,}; "
            + ("no usable draws)" if np.isnan(ess.min()) else f"least ESS {ess.min():,.0f})")
            for name, ess in self.ess.items()
            if (count := int(self._short(name).sum()))
        ]
        standard = f"a bulk ESS of {self.min_ess:,.0f} and an R-hat below {self.rhat_limit:.3f}"
        diverged = (
            f"{self.divergences:,} of the sampler's trajectories diverged, so it may have missed a part of the "
            "posterior. More draws will not mend that; tighter priors or a non-centred form of the model may."
        )
        faults = [f"{', '.join(short)} fell short of {standard}."] * bool(short) + [diverged] * bool(self.divergences)
        return f"NOT CONVERGED: {' '.join(faults)}"
