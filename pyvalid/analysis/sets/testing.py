"""Whether a set's genes change together, with the subjects as the replicates.

Each sample gives each set one score: the weighted average over its genes of their log mu, log delta or residual in that
sample, less what the unchanged genes do there. The scores are then tested as a single gene's values would be. Genes
that rise and fall together make the score vary between subjects, so they do not count as separate evidence.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.analysis.calls.adjusted import SIDES
from pyvalid.analysis.calls.changes import QUANTITIES
from pyvalid.analysis.sets import LEAST_FOLD, LEAST_GENES
from pyvalid.study.artefacts.leaving import sample_weights
from pyvalid.study.design.matrix import Change, Design
from pyvalid.study.group import GroupFit
from pyvalid.study.inference.replicates import Estimate, across_subjects

FEW_GENES = f"fewer than {LEAST_GENES} of its genes have enough counts of their own"
_GENES_LISTED = 5
# A sample's error is taken as this share of how far single genes stray in it, and the rest is learned as its effects.
# The second is so small that it sets no lower bound.
_ERROR_SHARES = 0.4, 0.1
# A gene is no part of the baseline if its change is this many times the median one, which is about three sds.
_FURTHEST, _ROUNDS = 4.5, 10
_MOST_ALLOWANCE = 0.25


def changes_in_sets(
    group: GroupFit, changes: Mapping[str, Change], sets: Mapping[str, NDArray], names: NDArray
) -> dict[str, pd.DataFrame]:
    """For each change, a row for each set and quantity. ``sets`` have positions among all the study's ``names``."""
    place = group.spread(np.where(_hang_on_ambient(group, changes), -1, np.arange(len(group.fitted))), -1)
    own = [genes[genes >= 0] for genes in (place[genes] for genes in sets.values())]
    sizes = np.array([*map(len, own)])
    tested, rows = np.flatnonzero(sizes >= LEAST_GENES), np.array([change.weights for change in changes.values()])
    belongs = sparse.csr_array(
        (np.ones(sizes.sum()), np.concatenate(own), np.append(0, sizes.cumsum())), (len(own), len(group.fitted))
    )[tested]
    tables: dict[str, list[pd.DataFrame]] = {name: [] for name in changes}
    for test in QUANTITIES:
        values, weights = _departures(group, test, rows @ group.design.pseudoinverse)
        # In these units a set of independent genes has a variance of 1, whatever its size.
        unit = np.sqrt(belongs @ (values**2).mean(axis=1)) + 1e-9
        errors = np.sqrt((values**2).mean(axis=0) / (values**2).mean())
        found = _cautious(belongs @ values / unit[:, None], errors, group.design, rows)
        found = found.times(unit / (belongs @ weights) / np.log(2))
        by_gene = rows @ group.design.pseudoinverse @ values.T
        for at, name in enumerate(changes):
            one = found.row(at)
            leading = (
                own[each][np.argsort(-np.sign(change) * by_gene[at, own[each]])[:_GENES_LISTED]]
                for each, change in zip(tested, one.centre, strict=True)
            )
            columns = dict(
                zip(
                    ["log2_fold_change", "low", "high", "p_value"],
                    [one.centre, *one.interval(), one.p_value(np.log2(LEAST_FOLD))],
                    strict=True,
                )
            )
            table = pd.DataFrame(columns, tested).assign(
                leading=[", ".join(map(str, names[group.fitted[genes]])) for genes in leading]
            )
            table = table.reindex(range(len(sets))).fillna({"leading": ""}).set_axis(pd.Index(sets, name="set"))
            table.insert(0, "test", test)
            table.insert(1, "genes", sizes)
            tables[name].append(
                table.assign(
                    reason=np.where(sizes < LEAST_GENES, FEW_GENES, ""),
                    **dict(zip(SIDES, changes[name].labels, strict=True)),
                )
            )
    return {name: pd.concat(parts) for name, parts in tables.items()}


def _hang_on_ambient(group: GroupFit, changes: Mapping[str, Change]) -> NDArray[np.bool_]:
    """The fitted genes in which the allowance for ambient RNA moves a change in log delta far from the typical gene's.

    They are left out of sets, since the allowance is rough, and its errors in one tissue's markers would add up.
    """
    if group.handling is None or not group.handling.allowed_for:
        return np.zeros(len(group.fitted), bool)
    allowance = group.handling.diluted_if_steady @ np.column_stack([*map(sample_weights, changes.values())])
    return (np.abs(allowance - np.median(allowance, axis=0, keepdims=True)) > _MOST_ALLOWANCE).any(axis=1)


def _cautious(scores: NDArray, errors: NDArray, design: Design, rows: NDArray) -> Estimate:
    """For each set, the less sure of two answers: with its variation between subjects learned from all sets, and alone.

    The first would be too sure of a real pathway, which varies far more than a loose list of genes does. The second
    would be too sure of a set whose few subjects happen to agree.
    """
    together = across_subjects(scores, _ERROR_SHARES[0] * errors, design, rows)
    alone = across_subjects(scores, _ERROR_SHARES[1] * errors, design, rows, widest=300, kinds=np.arange(len(scores)))
    return Estimate(*np.where(together.p_value() > alone.p_value(), together, alone))


def _departures(group: GroupFit, test: str, contrasts: NDArray) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """(gene, sample) values, less the gene's average and the sample's, times the genes' weights; and those weights.

    A weight is 1 over how far the gene strays among all the samples. It does not depend on their conditions.
    The sample's average is of the genes whose (change, sample) ``contrasts`` are ordinary, by Tukey's biweight. Were it
    of all genes, a broad rise would make every unchanged set seem to fall.
    """
    found, level = group.estimates, group.tally.level
    layer = found.mean if test == "mean" else found.dispersion
    values = layer.own - (group.priors.expected(level, found.mean.own) if test == "residual" else 0.0)
    known = np.isfinite(values)
    values, count = np.where(known, values, 0).astype(float), np.maximum(known.sum(axis=1), 1)
    values = known * (values - (values.sum(axis=1) / count)[:, None])
    weights = ((values**2 + np.where(known, layer.own_sd, 1) ** 2).sum(axis=1) / count) ** -0.5
    terms = weights[:, None] * group.priors.position(level)[:, :2]
    values *= weights[:, None]
    changes, ordinary = values @ contrasts.T, np.ones((len(values), 1))
    for _ in range(_ROUNDS):
        sizes = np.linalg.norm(changes - terms @ np.linalg.lstsq(terms * ordinary, changes * ordinary)[0], axis=1)
        ordinary = np.maximum(1 - (sizes[:, None] / (_FURTHEST * np.median(sizes) + 1e-12)) ** 2, 0)
    return known * (values - terms @ np.linalg.lstsq(terms * ordinary, values * ordinary)[0]), weights
