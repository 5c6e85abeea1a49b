"""Calls that an artefact could explain, even after the allowance that the model makes for it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.analysis.calls import efdr
from pyvalid.analysis.calls.changes import Outcome
from pyvalid.analysis.handling import gaps
from pyvalid.study.artefacts.leaving import sample_weights
from pyvalid.study.design.matrix import Change
from pyvalid.study.group import Evidence, GroupFit

AMBIENT = "ambient RNA could explain it"
FOREIGN = "doublets or cells of another type could explain it"
DEPTH = "unequal depth could explain it"
UNSEEN_SOURCE = "likely ambient RNA, from cells that are not in the file"
MAYBE_UNSEEN = "may be ambient RNA, from cells that are not in the file"
"""The only ``reason`` that goes with a call."""

# An allowance that is smaller than this, in natural logs, is not worth doubting.
_LEAST_ALLOWANCE = 0.25
# The doublets that were missed can raise the mean of another type's marker by up to this fold.
_MISSED_FOLD = 2.0
# Foreign cells are harder to find on a side that has under half the depth, which matters if they are this common.
_SHALLOWER, _COMMON = 2.0, 0.02
# What ambient RNA of an unseen source looks like: a large change, enough counts to see that they are nearly Poisson,
# and about the same level in the other cell types.
_LARGE_FOLD, _LEAST_MEAN, _POISSON, _EVEN = 10.0, 1.0, 0.1, (0.6, 1.5)
# Red cells' other genes come with their haemoglobins: by this fold at least, in at most this share of their counts, and
# with a residual over-dispersion below this fold.
_COMPANION_FOLD, _COMPANION_SHARE, _ORDINARY = 4.0, 0.05, 1.5
_HAEMOGLOBIN = r"HB[ABDEGMQZ]\d?[AB]?|HB[AB]-\w+|HB[AB][AE]\d(\.\d)?"


def without_artefacts(
    outcome: Outcome,
    group: GroupFit,
    change: Change,
    evidence: Mapping[str, Evidence],
    rule: efdr.Rule,
    pooled: NDArray,
) -> Outcome:
    """Withhold each call whose estimate an artefact could bring within the threshold, or whose interval to 0.

    The true ambient profile is not quite the tissue's, so the allowance for it may be wrong by as much again, either
    way, and so may that for depth. Such an error can also pass for a change that the cells share with the tissue, so
    the true allowance may be twice that of a steady gene. Some foreign cells are always missed, and more of them where
    more were found or where the counts are few.
    ``pooled`` has any reason that a fitted gene already has to be withheld.
    """
    if (found := group.handling) is None or not found.allowed_for:
        return outcome.withholding(group.spread(pooled, ""), np.zeros(len(outcome.table), bool), rule, change.labels)
    table, is_mean, threshold = outcome.table, outcome.quantity.block == "mu", np.log(outcome.fold)
    unit, columns = outcome.quantity.from_fold(np.e), (outcome.quantity.change, "low", "high")
    estimate, low, high = (table[name].to_numpy()[group.fitted] / unit for name in columns)
    # Ambient RNA that multiplies a mean by r divides the over-dispersion by r^2.
    diluted, weights = found.diluted, sample_weights(change)
    allowances = np.array([diluted @ weights, found.diluted_if_steady @ weights]) * (-0.5 if is_mean else 1)
    if outcome.quantity.block != "delta":  # The size factors and the samples' shifts take up what all genes share.
        allowances -= np.median(allowances, axis=1, keepdims=True)
    allowance, if_steady = allowances
    error = np.maximum(np.abs(allowance), np.abs(2 * if_steady - allowance))
    margin = np.minimum(np.abs(estimate) - threshold, np.maximum(low, -high))
    ambient, shallow = (
        np.abs(each) > np.maximum(margin, _LEAST_ALLOWANCE)
        for each in (error, (group.tally.log_diluted - diluted) @ weights * (not is_mean))
    )
    foreign = found.markers.any(axis=0)[group.fitted]
    if foreign.any():
        foreign &= estimate * _side_with_more_foreign(group, change) > 0
    foreign &= np.abs(estimate) - (np.log(_MISSED_FOLD) if is_mean else np.inf) < threshold
    likely, sure = (each & (not change.is_interaction) for each in _of_an_unseen_source(group, evidence, table))
    reasons = efdr.reasons([(UNSEEN_SOURCE, sure), (AMBIENT, ambient), (FOREIGN, foreign), (DEPTH, shallow)])
    reasons = np.where(reasons == "", pooled, reasons)
    # These would be plain changes in mean but for the allowance, so a reader should hear why they are not called.
    seeming = is_mean & ambient & (np.where(allowance > 0, low + allowance, -high - allowance) > threshold)
    outcome = outcome.withholding(group.spread(reasons, ""), group.spread(seeming, False), rule, change.labels)
    if not (marked := group.spread(likely & is_mean, False) & outcome.calls.called).any():
        return outcome
    return replace(outcome, table=outcome.table.assign(reason=outcome.table["reason"].mask(marked, MAYBE_UNSEEN)))


def _side_with_more_foreign(group: GroupFit, change: Change) -> float:
    """1 or -1 for the side that must have kept more foreign cells, or 0."""
    found = gaps(group, change)
    foreign, depth = found["foreign"], found["depth"]
    if abs(np.log(depth.first / depth.second)) > np.log(_SHALLOWER) and max(foreign.first, foreign.second) > _COMMON:
        return np.sign(depth.second - depth.first)
    return np.sign(foreign.first - foreign.second) * foreign.differs


def _of_an_unseen_source(
    group: GroupFit, evidence: Mapping[str, Evidence], genes: pd.DataFrame
) -> tuple[NDArray, NDArray]:
    """Which fitted genes look like ambient RNA whose source is not in the file, and which of those surely are.

    A knock-out or a gene of one sex can look just the same, so only haemoglobins are sure, and only if the other cell
    types have as much of them. ``genes`` has a row for each of the study's, with any ``symbol``.
    """
    assert group.handling is not None
    mu, delta, elsewhere = evidence["mean"].sides, evidence["dispersion"].sides, group.handling.elsewhere[group.fitted]
    high, rises = mu.max(axis=1), mu[:, 0] > mu[:, 1]
    poisson = (high >= _LEAST_MEAN) & (np.where(rises, *delta.T) < _POISSON)
    symbols = pd.Index(genes.get("symbol", genes.index)).fillna("").astype(str)[group.fitted]
    of_blood = np.asarray(symbols.str.fullmatch(_HAEMOGLOBIN, case=False), bool)
    large = (high >= _LEAST_MEAN) & (high > _LARGE_FOLD * mu.min(axis=1))
    like = large & poisson & (elsewhere > _EVEN[0]) & (elsewhere < _EVEN[1])
    # A strong response has such genes too, but among many more that are not like this.
    mostly = np.where(rises, *(2 * like[side].sum() >= large[side].sum() for side in (rises, ~rises)))
    blood = np.where(rises, *(high[of_blood & large & poisson & side].sum() for side in (rises, ~rises)))
    companion = (high > _COMPANION_FOLD * mu.min(axis=1)) & (high < _COMPANION_SHARE * blood) & ~(elsewhere < _EVEN[0])
    companion &= np.where(rises, *evidence["residual"].sides.T) < np.log(_ORDINARY)
    return (of_blood & poisson) | (like & mostly) | companion, of_blood & (elsewhere > _EVEN[0])
