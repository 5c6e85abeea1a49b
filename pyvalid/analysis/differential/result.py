"""What ``differential`` found."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from pyvalid.analysis.annotation import Annotation
from pyvalid.analysis.calls.changes import Outcome
from pyvalid.analysis.calls.lists import GeneLists, Lists
from pyvalid.analysis.calls.symbols import with_symbols
from pyvalid.analysis.compare.group import GroupComparison
from pyvalid.analysis.differential.offset import Pair
from pyvalid.analysis.differential.options import Criteria
from pyvalid.posterior.fit import Fit
from pyvalid.study.fit import StudyFit
from pyvalid.support.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Differential(GeneLists):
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
    comparison: GroupComparison | None = None
    """The multi-sample model's samples, stray counts and overall change in noise. None under BASiCS's rule."""

    def lists(self, *, explained: bool = False) -> Iterator[Lists]:
        yield Lists(self.outcomes, self.labels, {})

    @property
    def study(self) -> StudyFit | None:
        """The multi-sample model of both fits' counts. Its condition is ``group``, and its subjects ``batch``."""
        return None if self.comparison is None else self.comparison.study

    @property
    def offset(self) -> float:
        return self.offsets[self.criteria.offset]

    @property
    def replicated(self) -> bool:
        """Whether the calls allow for differences between batches, which needs more than one in some group."""
        return self.comparison is not None and any(self.comparison.design.freedom)

    @property
    def noise(self) -> float:
        """The typical gene's over-dispersion in the first group over that in the second."""
        if self.comparison is not None:
            return float(self.comparison.noise["fold"].iloc[0])
        return float(2 ** self["dispersion"]["log2_fold_change"].median())

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        if (found := self.comparison) is None:
            return self._list_tables()
        return self._list_tables() | {
            "reach": self.reach,
            "samples": found.samples,
            "noise": found.noise,
            "strays": found.set_aside,
        }

    @property
    def genes(self) -> pd.DataFrame:
        """Every test's change, probability, call and reason, side by side."""
        parts = [
            each.table.loc[:, each.quantity.change :].add_prefix(f"{test}_") for test, each in self.outcomes.items()
        ]
        return with_symbols(pd.concat(parts, axis=1), self["mean"].get("symbol"))

    def plot_gene(self, gene: str, *others: str) -> "Figure":
        """The mean and over-dispersion of each of these genes, batch by batch."""
        from pyvalid.analysis.compare.figures import by_sample

        if self.comparison is None:
            raise InputError("BASiCS's rule has no estimates for each batch. Leave out `change_prior`.")
        return by_sample([(self.comparison, name, "") for name in (gene, *others)]).figure()

    def annotation(self) -> Annotation:
        uns = {"first": self.labels[0], "second": self.labels[1], "offset": self.offset, "efdr": self.criteria.efdr}
        uns |= {f"{test}_fold": outcome.fold for test, outcome in self.outcomes.items()}
        return Annotation(
            var=self.genes.drop(columns="symbol", errors="ignore"),
            uns={"differential": uns | {"change_prior": self.criteria.change_prior}},
        )
