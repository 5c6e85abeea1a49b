"""One trial of the tests, on two groups of real cells whose differences are known."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from pyvalid.analysis.calls.changes import Outcome
from pyvalid.analysis.calls.efdr import LOW_ESS
from pyvalid.analysis.differential.planted import Changes
from pyvalid.checks.calls.planting import Planter
from pyvalid.checks.calls.rules import OnCounts, OnFits
from pyvalid.checks.calls.subjects import GROUPS, Subjects
from pyvalid.data.counts import Counts


@dataclass(frozen=True, eq=False)
class Trials:
    """All that a trial needs, which is small enough to send to workers."""

    planter: Planter
    subjects: Subjects
    changes: Changes
    test: OnCounts | OnFits

    @property
    def counts(self) -> Counts:
        return self.planter.counts

    def divided(self, rng: np.random.Generator) -> Counts:
        """The real counts, with the cells in two groups. The user's own size factors stay in the cell table."""
        table = self.subjects.divide(self.counts.batch_codes, rng).set_axis(self.counts.cells)
        return replace(self.counts, cell_table=table.join(self.counts.cell_table))

    def planted(self, index: int, rng: np.random.Generator) -> dict[str, NDArray]:
        """Changes of mean and of over-dispersion go in separate copies of the counts.

        A gene whose mean is moved keeps its delta, but not its place against the trend. So in one copy there would be
        genes whose residual over-dispersion had neither plainly changed nor plainly stayed.
        """
        counts, (of_means, of_dispersions) = self.divided(rng), self.changes.draw(len(self.counts.genes), rng)
        first = (counts.cell_table["group"] == GROUPS[0]).to_numpy()
        means = self.test(replace(counts, matrix=self.planter.change_means(of_means, first, rng)), rng)
        rest = self.test(replace(counts, matrix=self.planter.change_dispersions(of_dispersions, first, rng)), rng)
        record = record_of({**rest, "mean": means["mean"]}, of_means, of_dispersions)
        return record | {"count": self.counts.matrix.mean(axis=1)}

    def split(self, index: int, rng: np.random.Generator) -> dict[str, NDArray]:
        """Nothing is planted, so every call is false."""
        unchanged = np.ones(len(self.counts.genes))
        return record_of(self.test(self.divided(rng), rng), unchanged, unchanged)


def record_of(outcomes: Mapping[str, Outcome], of_means: NDArray, of_dispersions: NDArray) -> dict[str, NDArray]:
    """What each test found, beside the folds that were planted, which are of the first group over the second."""
    record = {}
    for test, outcome in outcomes.items():
        record[f"{test}_called"] = outcome.calls.called
        record[f"{test}_change"] = outcome.table[outcome.quantity.change].to_numpy()
        record[f"{test}_prob"] = outcome.table["prob"].to_numpy()
        record[f"{test}_unmixed"] = (outcome.table["reason"] == LOW_ESS).to_numpy()
        record[f"{test}_truth"] = np.log(of_means if test == "mean" else of_dispersions)
    return record
