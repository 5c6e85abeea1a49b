"""One list of a comparison, and the probability that it would give a gene whose posterior were another."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.analysis.calls.changes import Outcome
from pyvalid.analysis.compare.result import Comparison
from pyvalid.study.design.matrix import Change
from pyvalid.study.group import Evidence, GroupFit
from pyvalid.study.inference import change_prior
from pyvalid.study.inference.marginals import Marginals

type Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class GeneList:
    """The calls of one test, for one change in one group. Genes are positions among the group's fitted ones."""

    group: str
    fit: GroupFit
    name: str
    change: Change
    test: str
    outcome: Outcome
    evidence: Evidence
    learned: bool
    """Whether ``prob`` is under a prior on changes that was learned."""

    @classmethod
    def all_of(cls, comparison: Comparison) -> Iterator[Self]:
        for group, compared in comparison.groups.items():
            fit, found = compared.fit, compared.contrasts | compared.interactions
            learned = compared.testing.change_prior == "learned"
            for name, change in fit.design.every_change.items():
                for test, evidence in fit.evidence(name, change).items():
                    yield cls(group, fit, name, change, test, found[name][test], evidence, learned)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The rows that the user was given."""
        return self.outcome.table.iloc[self.fit.fitted]

    @property
    def called(self) -> NDArray[np.bool_]:
        return self.outcome.calls.called[self.fit.fitted]

    @property
    def prob(self) -> Floats:
        """NaN where a gene was not tested."""
        return self.table["prob"].to_numpy()

    @property
    def estimate(self) -> Floats:
        return self.table[self.outcome.quantity.change].to_numpy()

    @property
    def shared(self) -> Floats:
        """The part of each gene's change that is learned from all the genes, and so is not in its own posterior."""
        return self.evidence.marginal.centre - self.fit.estimates.changes[self.name][self.test].centre

    @property
    def edges(self) -> Floats:
        return change_prior.interval_edges(np.log(self.outcome.fold))

    @cached_property
    def density(self) -> Floats | None:
        """(node, interval): the prior g on changes, as ``judge`` learns it for each error e that all genes share."""
        if not self.learned:
            return None
        tested, errors = self.evidence.marginal.select(~np.isnan(self.prob)), self.evidence.errors
        likelihoods = tested.likelihood(self.edges[None, :] - errors[:, None])
        return change_prior.learn_densities(likelihoods, self.edges)

    def describe(self, genes: NDArray[np.intp]) -> pd.DataFrame:
        """The first columns of a table about these genes."""
        table = self.table.iloc[genes]
        names = {"group": self.group, "contrast": " against ".join(self.change.labels), "test": self.test}
        return table.filter(["symbol"]).assign(**names, called=self.called[genes], prob=table["prob"])

    def weights(self, values: Floats, gene: int) -> tuple[Floats, Floats]:
        """For a gene's changes that were drawn under the wide prior N: their weights, and whether each would be a call.

        Both are (node, value), and the weight of a change d is g(d + e) / N(d).
        """
        marginal, moved = self.evidence.marginal, values[None, :] + self.evidence.errors[:, None]
        beyond = np.sign(self.estimate[gene]) * moved > np.log(self.outcome.fold)
        if self.density is None:
            return np.ones_like(moved), beyond
        beyond &= np.abs(moved) > np.abs(self.edges).min()  # Within the first edges, g means no change.
        log_wide = -(((values - marginal.prior_mean[gene]) / marginal.prior_sd[gene]) ** 2) / 2
        learned = np.take_along_axis(self.density, np.searchsorted(self.edges[1:-1], moved), axis=1)
        return learned * np.exp(log_wide.min() - log_wide)[None, :], beyond

    def prob_of(self, marginal: Marginals, genes: NDArray[np.intp], density: Floats | None = None) -> Floats:
        """``prob``, in the direction that the list has, if these were the genes' posteriors under the wide prior."""
        threshold, beyond = np.log(self.outcome.fold), np.zeros((2, len(genes)))
        density = self.density if density is None else density
        for node, (error, weight) in enumerate(zip(self.evidence.errors, self.evidence.probabilities, strict=True)):
            if density is None:
                below = marginal.shifted(error).below(np.array([threshold, -threshold])).T
                beyond += weight * np.array([1 - below[0], below[1]])
            else:
                masses = marginal.shifted(error).likelihood(self.edges) * density[node][None, :]
                beyond += weight * change_prior.beyond(masses, self.edges, threshold)
        return np.where(self.estimate[genes] > 0, *beyond)


def groups_by_calls(lists: list[GeneList]) -> dict[str, GroupFit]:
    """The groups, those with the most calls first, and then those with the most cells."""
    fits = {each.group: each.fit for each in lists}
    calls = {name: sum(each.called.sum() for each in lists if each.group == name) for name in fits}
    return {name: fits[name] for name in sorted(fits, key=lambda name: (-calls[name], -len(fits[name].members)))}
