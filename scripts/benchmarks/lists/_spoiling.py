"""A real tissue with known changes in one cell type, and the ways in which condition B can be handled worse than A."""

from dataclasses import dataclass, replace
from typing import Self

import anndata
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from .. import planting
from ..bench import Bench
from ..studies import cells_of, path_of, read

KINDS = ("CD4 T cells", "CD14+ Monocytes", "B cells")


@dataclass(frozen=True, eq=False)
class Tissue:
    """Each method gives a new one. Only the ``tested`` cells have changes, whose truth is in ``var`` for each test."""

    counts: NDArray[np.int64]
    obs: pd.DataFrame
    var: pd.DataFrame
    tested: NDArray[np.bool_]
    rng: np.random.Generator

    @classmethod
    def planted(cls, bench: Bench, study: str, kind: str, seed: int, *, paired: bool = False) -> Self:
        """A tenth of the genes change in variability, and none yet in mean."""
        own, whole = (
            planting.variability(bench, cells_of(bench, study, kind), seed, paired=paired),
            read(path_of(bench, study)),
        )
        rest, rng = whole[whole.obs["cell_type"] != kind, own.var_names], np.random.default_rng([seed, 22])
        share_in_b = (own.obs["condition"] == "B").groupby(own.obs["donor"].astype(str)).mean()
        in_b = rng.random(rest.n_obs) < share_in_b.reindex(rest.obs["donor"].astype(str), fill_value=0).to_numpy()
        obs = pd.concat([own.obs, rest.obs.assign(condition=np.where(in_b, "B", "A"))])
        var = pd.DataFrame({"residual": own.var["truth"].astype(str), "mean": "none"})
        counts = sparse.vstack([own.X, rest.X]).toarray().astype(np.int64)
        return cls(counts, obs[["donor", "cell_type", "condition"]], var, np.arange(len(obs)) < own.n_obs, rng)

    @property
    def in_b(self) -> NDArray[np.bool_]:
        return (self.obs["condition"] == "B").to_numpy()

    @property
    def data(self) -> anndata.AnnData:
        return anndata.AnnData(sparse.csr_matrix(self.counts, dtype=np.int32), self.obs.copy(), self.var.copy())

    def with_means(self, share: float = planting.SHARE, *, one_way: bool = False) -> Self:
        """This share of all the genes are thinned 2 to 4-fold in one condition, which with ``one_way`` is always A."""
        genes = len(self.var)
        free = self.rng.permutation(np.flatnonzero(self.var["residual"] == "none"))
        changes = planting.Changes.draw(genes, self.rng, free[: round(share * genes)])
        changes = replace(changes, in_b=changes.in_b | one_way)
        lowered = self.tested[:, None] & (self.in_b[:, None] != changes.in_b)
        counts = self.rng.binomial(self.counts, np.where(lowered, 1 / changes.fold, 1))
        return replace(self, counts=counts, var=self.var.assign(mean=changes.truth))

    def with_foreign(self, of_a: float, of_b: float, *, alone: bool = False) -> Self:
        """These shares of the tested cells gain a cell of another type from their donor, or are swapped for one."""
        counts, chosen = (
            self.counts.copy(),
            self.tested & (self.rng.random(len(self.obs)) < np.where(self.in_b, of_b, of_a)),
        )
        for cells in self.obs.groupby("donor", observed=True).indices.values():
            hosts, guests = cells[chosen[cells]], cells[~self.tested[cells]]
            if len(guests):
                counts[hosts] = counts[hosts] * (not alone) + self.counts[self.rng.choice(guests, len(hosts))]
        return replace(self, counts=counts)

    def with_ambient(self, of_a: float, of_b: float, *, fragility: float = 0.0) -> Self:
        """These shares of the molecules are swapped for others of the same sample, which keeps each cell's total.

        With ``fragility``, the types break at rates that have this sd in logs, so the profile is not the tissue's.
        """
        counts, kind = self.counts.copy(), pd.factorize(self.obs["cell_type"])[0]
        breaks = self.rng.lognormal(0, fragility, kind.max() + 1)[kind]
        for (_, level), cells in self.obs.groupby(["donor", "condition"], observed=True).indices.items():
            profile, lost = (
                breaks[cells] @ counts[cells],
                self.rng.binomial(counts[cells], of_b if level == "B" else of_a),
            )
            counts[cells] += self.rng.multinomial(lost.sum(axis=1), profile / profile.sum()) - lost
        return replace(self, counts=counts)

    def shallow(self, kept: float = 0.2) -> Self:
        return replace(self, counts=self.rng.binomial(self.counts, np.where(self.in_b, kept, 1)[:, None]))

    def with_few_cells(self, fewest: int = 15, most: int = 50) -> Self:
        """Each donor keeps so many tested cells in B."""
        donor, thinned = pd.factorize(self.obs["donor"])[0], self.tested & self.in_b
        place = pd.Series(self.rng.random(len(donor))).where(thinned).groupby(donor).rank().to_numpy()
        return self._keeping(~thinned | (place <= self.rng.integers(fewest, most + 1, donor.max() + 1)[donor]))

    def alone(self) -> Self:
        """As a file that has no other cell type."""
        return self._keeping(self.tested)

    def _keeping(self, cells: NDArray[np.bool_]) -> Self:
        return replace(self, counts=self.counts[cells], obs=self.obs[cells], tested=self.tested[cells])
