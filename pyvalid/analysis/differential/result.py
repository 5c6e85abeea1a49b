"""What ``differential`` found."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from pyvalid.analysis.annotation import Analysis, Annotation
from pyvalid.analysis.calls.changes import Outcome, overview
from pyvalid.analysis.differential.offset import Pair
from pyvalid.analysis.differential.options import Criteria
from pyvalid.posterior.fit import Fit


@dataclass(frozen=True, eq=False, repr=False)
class Differential(Analysis):
    """``result["mean"]``, ``["dispersion"]`` and ``["residual"]`` each have a row for every gene of either fit.

    Changes are of the first group over the second.
    """

    fits: Pair[Fit]
    labels: Pair[str]
    criteria: Criteria
    outcomes: Mapping[str, Outcome]
    offsets: Mapping[str, float]
    """The first fit's scale of mu over the second's, by each method."""
    offset_genes: int
    """How many genes BASiCS's offset rests on."""

    def __getitem__(self, test: str) -> pd.DataFrame:
        return self.outcomes[test].table

    @property
    def offset(self) -> float:
        return self.offsets[self.criteria.offset]

    def called(self, test: str) -> pd.DataFrame:
        """The rows of one test's calls, the surest and largest first."""
        return self.outcomes[test].ranked.iloc[: self.outcomes[test].calls.called.sum()]

    @property
    def tests(self) -> pd.DataFrame:
        """One row for each test."""
        return overview(self.outcomes, self.labels)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        untested = pd.concat({test: outcome.untested for test, outcome in self.outcomes.items()}, names=["test"])
        tables = {"tests": self.tests} | {test: outcome.ranked for test, outcome in self.outcomes.items()}
        return tables | ({"not-tested": untested.reset_index(name="genes")} if len(untested) else {})

    @property
    def genes(self) -> pd.DataFrame:
        """Every test's change, probability, call and reason, side by side."""
        parts = [self[test].drop(columns=["first", "second"]).add_prefix(f"{test}_") for test in self.outcomes]
        return pd.concat(parts, axis=1)

    def annotation(self) -> Annotation:
        uns = {"first": self.labels[0], "second": self.labels[1], "offset": self.offset, "efdr": self.criteria.efdr}
        uns |= {f"{test}_fold": outcome.fold for test, outcome in self.outcomes.items()}
        return Annotation(var=self.genes, uns={"differential": uns | {"change_prior": self.criteria.change_prior}})
