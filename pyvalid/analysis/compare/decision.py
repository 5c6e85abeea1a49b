"""From a fitted group to its lists: which genes are called, and with what probability."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.analysis.calls import efdr
from pyvalid.analysis.calls.changes import QUANTITIES, Outcome, Thresholds
from pyvalid.analysis.calls.extrapolated import made_by_covariates
from pyvalid.analysis.calls.pooled import explained_changes
from pyvalid.analysis.compare.withholding import without_artefacts
from pyvalid.study.design.matrix import Change
from pyvalid.study.group import FEW_COUNTS, QUANTILES, Evidence, GroupFit
from pyvalid.study.inference import change_prior

type Floats = NDArray[np.float64]


@dataclass(frozen=True, kw_only=True)
class Testing:
    """How genes are tested. ``compare`` describes the fields."""

    thresholds: Thresholds = field(default_factory=Thresholds)
    change_prior: str = "learned"
    chosen: NDArray[np.bool_] | None = None


class Judgement(NamedTuple):
    """Each gene's change in natural logs, with its 95% interval, and its two probabilities."""

    change: Floats
    low: Floats
    high: Floats
    tail_prob: Floats
    prob: Floats


def judge(evidence: Evidence, threshold: float, usable: NDArray[np.bool_], *, learned: bool = True) -> Judgement:
    """The posterior probability that each gene's change d lies beyond the threshold t, in the direction estimated.

    The fit gives d's posterior q under a wide Normal prior, so its likelihood is L = q / N. Under the prior g that the
    ``usable`` genes make most probable,

        prob = integral over d > t of L g  /  integral of L g.

    Part of d may be shared by all the genes, and its error e is then the same in each: g would learn it as a change
    that every gene has. So g is learned again at each node of a quadrature rule for e, and prob is the weighted sum.
    ``tail_prob`` and the interval are under the wide prior, as ``prob`` is too unless g is ``learned``.
    """
    edges: Floats = change_prior.interval_edges(threshold)
    errors: Floats = evidence.errors[:, None]
    below: Floats = evidence.marginal.below((np.array([[threshold, -threshold]]) - errors).ravel())
    below = np.einsum("e,ges->sg", evidence.probabilities, below.reshape(len(usable), -1, 2))
    wide: Floats = np.array([1 - below[0], below[1]])  # above t, and below -t
    beyond: Floats = wide.copy()
    if learned and usable.any():
        likelihoods: Floats = evidence.marginal.select(usable).likelihood(edges[None, :] - errors)
        densities: Floats = change_prior.learn_densities(likelihoods, edges)
        masses: Floats = likelihoods * densities[:, None, :]
        beyond[:, usable] = evidence.probabilities @ change_prior.beyond(masses, edges, threshold)

    change, low, high = evidence.marginal.quantiles(QUANTILES).T
    # The two errors are independent, so the reaches of their intervals add in squares (Zou and Donner 2008).
    down: Floats = np.hypot(change - low, evidence.error_interval[0])
    up: Floats = np.hypot(high - change, evidence.error_interval[1])
    tail: Floats = wide.sum(axis=0) if threshold else np.abs(wide[0] - wide[1])
    prob: Floats = np.where(change > 0, beyond[0], beyond[1])
    return Judgement(change, change - down, change + up, tail.clip(0, 1), prob.clip(0, 1))


def outcomes(group: GroupFit, name: str, change: Change, genes: pd.DataFrame, testing: Testing) -> dict[str, Outcome]:
    """The three lists of one change. ``genes`` has a row for each of the study's, and any columns to start with."""
    seen = (group.tally.detected @ change.samples.T).min(axis=1)
    rare, found = efdr.too_rare(seen), dict[str, Outcome]()
    chosen = np.ones(len(seen), bool) if testing.chosen is None else testing.chosen[group.fitted]
    strays = np.bincount(group.set_aside["gene"], minlength=len(genes))
    leading: dict[Hashable, Any] = {name: column.array for name, column in genes.items()}
    evidences, rule = group.evidence(name, change), testing.thresholds.rule
    for test, evidence in evidences.items():
        quantity, fold = QUANTITIES[test], testing.thresholds.folds[test]
        obstacles = [(efdr.UNCHOSEN, ~chosen)] if test == "mean" else [(efdr.UNCHOSEN, ~chosen), rare]
        if test == "dispersion":
            obstacles.append(
                (
                    efdr.MEAN_DIFFERS,
                    ~found["mean"].table["call"].isin([efdr.NO_CALL, efdr.NOT_TESTED]).to_numpy()[group.fitted],
                )
            )
        obstacles.append(efdr.unsettled(evidence.marginal.discrepancy()))
        usable = ~np.any([applies for _, applies in obstacles[1:]], axis=0)
        judged = judge(evidence, np.log(fold), usable, learned=testing.change_prior == "learned")
        unit = np.log(2) if quantity.is_ratio else 1
        sides = evidence.sides / (unit if change.is_interaction else 1)
        values = np.column_stack([sides, *(each / unit for each in judged[:3]), *judged[3:]])
        if test != "mean":  # the estimates would be the prior's
            values[rare[1]] = np.nan
        names = ["first", "second", quantity.change, *Judgement._fields[1:]]
        columns = leading | dict(zip(names, group.spread(values).T, strict=True))
        columns["reason"] = group.spread(efdr.reasons(obstacles), FEW_COUNTS)
        if test != "mean":
            columns["strays"] = strays
        listed = Outcome.of(columns, genes.index, quantity, fold, rule, change.labels)
        pooled = (
            made_by_covariates(group, change, judged.change, judged.prob, np.log(fold))
            if test == "mean"
            else explained_changes(group, change, judged.change, judged.prob)
        )
        found[test] = without_artefacts(listed, group, change, evidences, rule, pooled)
    return found
