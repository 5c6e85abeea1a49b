"""The default evidence about variable genes: the posterior of epsilon in one group of a fitted study."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.analysis.calls.efdr import Obstacles, too_rare, unsettled
from pyvalid.analysis.calls.pooled import explained_variability
from pyvalid.analysis.variable.shares import OVERALL, between_samples, share_table, split_variance, technical_noise
from pyvalid.study.fit import StudyFit
from pyvalid.study.group import FEW_COUNTS, GroupFit
from pyvalid.study.model.priors import trend_basis

INTERVAL = 0.99
LEAST_LONE_COUNT = 4
OF_FOREIGN_CELLS = "a marker of doublets that the comparison kept: fit the counts without a condition"


@dataclass(frozen=True, eq=False)
class FromStudy:
    """Each gene's variability between the cells of one sample."""

    study: StudyFit
    group: GroupFit
    shown: NDArray[np.bool_]
    """Which of the study's genes pass the filter."""
    unit: float = 1.0
    """The count in a cell of average size that a mu of 1 stands for."""

    def _of_shown(self, values: NDArray, fill: object = np.nan) -> NDArray:
        return self.group.spread(values, fill)[self.shown]

    @property
    def genes(self) -> pd.Index:
        return self.study.genes[self.shown]

    @property
    def obstacles(self) -> Obstacles:
        unfitted = self._of_shown(np.zeros(len(self.group.fitted), bool), True)
        found = [too_rare(self.group.detected[self.shown]), (FEW_COUNTS, unfitted)]
        found.append(unsettled(self._of_shown(self.group.estimates.epsilon.discrepancy())))
        handling = self.group.handling
        return found if handling is None else [*found, (OF_FOREIGN_CELLS, handling.kept_markers[self.shown])]

    @cached_property
    def estimates(self) -> pd.DataFrame:
        group = self.group
        middle, low, high = group.estimates.epsilon.quantiles([0.5, 0.5 - INTERVAL / 2, 0.5 + INTERVAL / 2]).T
        delta = np.exp(group.estimates.trend + middle)
        values = self._of_shown(np.column_stack([delta, middle, low, high]))
        table = pd.DataFrame(values, self.genes, ["delta", "epsilon", "epsilon_low", "epsilon_high"])
        table.insert(0, "mu", (group.molecules[self.shown] + 0.5) / group.size_factors.sum() / self.unit)
        return table

    def tails(self, high: float, low: float) -> NDArray[np.float64]:
        not_above, below = self._of_shown(self.group.estimates.epsilon.below(np.array([high, low]))).T
        return np.round([1 - not_above, below], 6)  # the rest is rounding error

    def explained(self, high: float) -> NDArray[np.object_]:
        """Each gene's reason not to be called highly variable, or ''."""
        return self._of_shown(explained_variability(self.group, high), "")

    def rank(self, genes: pd.DataFrame) -> list[NDArray]:
        """Genes above the trend by the low end of epsilon's interval, then the others by its high end.

        That order repeats between halves of the cells better than the order of the estimates does.
        """
        above = genes["epsilon"].to_numpy() > 0
        return [np.where(above, genes["epsilon_low"], genes["epsilon_high"]), above.astype(int)]

    @property
    def remarks(self) -> dict[str, NDArray]:
        return {
            "biological_share": self.shares[OVERALL, "biological"].to_numpy(),
            "strays": np.bincount(self.group.set_aside["gene"], minlength=len(self.shown))[self.shown],
            "one_cell": self._rests_on_one_cell()[self.shown],
        }

    def _rests_on_one_cell(self) -> NDArray[np.bool_]:
        """Whether one count of 4 or more makes up most of a gene's sum of x (x - 1), which is what shows delta."""
        group, (gene, _, count, cap) = self.group, self.group.set_aside.to_numpy(np.int64).T
        entries, largest = group.tally.histogram.tocoo(), np.zeros(len(self.shown))
        np.maximum.at(largest, group.fitted[entries.row // len(group.design.subjects)], entries.col)
        np.maximum.at(largest, gene, count)
        beyond_caps = np.bincount(gene, count * (count - 1.0) - cap * (cap - 1.0), len(largest))
        pairs = group.spread(group.tally.pairs.sum(axis=1), 0) + beyond_caps
        return (largest >= LEAST_LONE_COUNT) & (largest * (largest - 1) > pairs / 2)

    @property
    def set_aside(self) -> pd.DataFrame:
        """Each stray count, and the cap at which it was censored."""
        return self.study.set_aside(self.group)[self.shown[self.group.set_aside["gene"]]]

    @property
    def spike_totals(self) -> NDArray[np.float64]:
        totals, members = self.study.spike_totals, self.group.members
        return np.zeros(len(members)) if totals is None else totals[members]

    @cached_property
    def technical(self) -> NDArray[np.float64]:
        """Each sample's squared coefficient of variation of capture."""
        return technical_noise(self.group.size_factors, self.spike_totals, self.group.sample)

    @cached_property
    def shares(self) -> pd.DataFrame:
        tally, samples, genes = self.group.tally, self.group.design.samples, self.estimates
        mean, delta = genes["mu"].to_numpy() * self.unit, genes["delta"].to_numpy()
        technical = float(np.average(self.technical, weights=tally.cells))
        scopes = {OVERALL: split_variance(mean, delta, technical, self._of_shown(between_samples(tally)))}
        for at, label in enumerate(samples if len(samples) > 1 else []):
            own = self._of_shown(tally.totals[:, at] / tally.cells[at])
            scopes[f"batch {label}"] = split_variance(own, delta, self.technical[at])
        return share_table(scopes, self.genes)

    def trend(self, mu: NDArray) -> NDArray[np.float64]:
        """(3, mu): log delta, and the ends of its 95% interval."""
        priors = self.group.priors
        basis = trend_basis(np.log(mu * self.unit), priors.knots)
        sd = np.sqrt(np.vecdot(np.dot(basis, priors.trend_covariance), basis))
        return (basis @ priors.trend)[None, :] + np.outer([0, -1.96, 1.96], sd)
