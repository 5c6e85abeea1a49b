"""Tables of pairs of genes: their co-expression, and its change between conditions."""

import os
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from pyvalid.analysis.calls.changes import higher_in
from pyvalid.analysis.calls.chosen import listed_genes
from pyvalid.analysis.calls.efdr import NO_CALL, Rule
from pyvalid.analysis.programs import LEAST_CORRELATION
from pyvalid.study.design.matrix import Change
from pyvalid.study.design.nesting import crossed
from pyvalid.study.group import GroupFit
from pyvalid.study.inference import change_prior
from pyvalid.study.inference.replicates import Estimate, across_subjects, sides_and_changes
from pyvalid.study.programs.finding import most_variable
from pyvalid.study.programs.pairs import correlations
from pyvalid.support.errors import InputError, some
from pyvalid.support.files import PathLike
from pyvalid.support.provenance import note

type Pairs = Iterable[tuple[str, str]] | pd.DataFrame | PathLike

TOGETHER, OPPOSED = "together", "opposed"
# Strong pairs differ more between subjects than weak ones, so pairs between these correlations share a prior on that.
_STRENGTHS = (0.03, 0.06, 0.12, 0.24)
_WIDEST = 10
# The most values that one group's pairs may have, over its samples and over its changes.
_MOST_VALUES, _MOST_ROWS = 50_000_000, 1_000_000


def listed_pairs(pairs: Pairs, genes: pd.Index, symbols: pd.Series | None) -> NDArray[np.intp]:
    """(2, pair) positions of genes that are given by name or by symbol. A file has a pair on each line."""
    if isinstance(pairs, str | os.PathLike):
        lines = listed_genes(pairs)
        rows = [line.split(next((mark for mark in "\t,;" if mark in line), None))[:2] for line in lines]
        rows = [[name.strip().strip('"') for name in row] for row in rows]
    else:
        given = pairs.iloc[:, :2].to_numpy() if isinstance(pairs, pd.DataFrame) else pairs
        rows = [[row] if isinstance(row, str) else [*map(str, row)] for row in given]
    if odd := [row for row in rows if len(row) != 2]:
        raise InputError(f"Each of `pairs` is two genes, but one is {' '.join(odd[0])!r}.")
    places = (
        {}
        if symbols is None
        else dict(zip(symbols.mask(symbols.duplicated(keep=False)), range(len(genes)), strict=True))
    )
    places |= dict(zip(genes, range(len(genes)), strict=True))
    found = np.array([[places.get(name, -1) for name in row] for row in rows], np.intp).reshape(-1, 2)
    if not (known := (found >= 0).all(axis=1) & (found[:, 0] != found[:, 1])).any():
        theirs = some([name for row in rows for name in row], 4) or "none"
        raise InputError(
            f"None of `pairs` ({theirs}) is two different genes of the counts, which have {some(genes, 3)}."
        )
    if not known.all():
        left = [" and ".join(row) for row, kept in zip(rows, known, strict=True) if not kept]
        note(f"Left out the pairs that are not two genes of the counts: {some(left)}.", show=True)
    return found[known][~pd.DataFrame(np.sort(found[known])).duplicated()].T


def pair_tables(
    group: GroupFit, changes: Mapping[str, Change], rule: Rule, count: int, listed: NDArray[np.intp] | None = None
) -> dict[str, pd.DataFrame]:
    """A table for each change, or else one under the name "". ``gene`` and ``partner`` are positions in the study.

    The pairs are those ``listed``, or all of the ``count`` most variable genes, from which the variation between
    subjects is learned in either case.
    """
    cells, design = group.cells, group.design
    most = min(_MOST_VALUES // len(cells.sizes), _MOST_ROWS // max(len(changes), 1))
    genes = most_variable(cells, min(count, int(np.sqrt(2 * most))))
    pairs, shown = genes[np.array(np.triu_indices(len(genes), 1))], slice(None)
    if listed is not None:
        own = group.spread(np.arange(len(group.fitted)), -1)[listed]
        pairs, shown = np.hstack([pairs, own[:, (own >= 0).all(axis=0)]]), slice(pairs.shape[1], None)
    places = [factor.places for factor in (design.condition, design.moderator) if factor is not None]
    found = correlations(cells, group.tally.rough_delta, pairs[0], pairs[1], crossed(*places))

    # If a pair does not change, any kind of sample shows its strength. If it does, its weaker side is the better guide.
    kinds = np.unique([kind for change in changes.values() for kind in change.samples] or [cells.sizes > 0], axis=0)
    strengths = np.abs(
        found.values @ (kinds * cells.sizes[None, :] / (kinds @ cells.sizes)[:, None]).T.astype(np.float32)
    )
    strength = np.digitize(np.sort(strengths, axis=1)[:, (len(kinds) - 1) // 2], _STRENGTHS)
    rows = np.vstack([np.eye(design.matrix.shape[1])[:1], *sides_and_changes(changes.values())])
    estimate = across_subjects(found.values, found.errors, design, rows, widest=_WIDEST, kinds=strength)
    estimate = estimate._replace(scale=estimate.scale * found.widening(rows @ design.pseudoinverse))
    estimate = Estimate(*(values[:, shown] for values in estimate))

    overall = estimate.row(0)
    table = pd.DataFrame(group.fitted[pairs[:, shown]].T, columns=["gene", "partner"])
    table = table.assign(ceiling=found.attenuation[shown], correlation=overall.centre)
    if not changes:
        return {"": _with_calls(table, overall, rule, (TOGETHER, OPPOSED))}
    table["correlation_low"], table["correlation_high"] = overall.interval()
    tables = {}
    for at, (name, change) in enumerate(changes.items()):
        sides = dict(zip(["first", "second", "difference"], estimate.centre[3 * at + 1 : 3 * at + 4], strict=True))
        labels = higher_in(change.labels[0]), higher_in(change.labels[1])
        tables[name] = _with_calls(table.assign(**sides), estimate.row(3 * at + 3), rule, labels)
    return tables


def _with_calls(table: pd.DataFrame, found: Estimate, rule: Rule, labels: tuple[str, str]) -> pd.DataFrame:
    """With the interval, ``prob`` under a prior that is learned from all the pairs, and ``call``. Calls come first."""
    # The likelihood is the Normal one that gives the same p value, which keeps the long tail of the t.
    score = -special.ndtri(np.maximum(found.p_value() / 2, 1e-300))
    sd = np.where(score > 0.1, np.abs(found.centre) / np.maximum(score, 0.1), found.scale)
    edges = change_prior.interval_edges(LEAST_CORRELATION)
    likelihood = np.diff(special.ndtr((edges[None, :] - found.centre[:, None]) / sd[:, None]), axis=1) + 1e-300
    masses = likelihood * change_prior.learn_densities(likelihood[None], edges)
    prob = np.where(found.centre > 0, *change_prior.beyond(masses, edges, LEAST_CORRELATION)).clip(0, 1)
    call = np.where(rule.call(prob).called, np.where(found.centre > 0, *labels), NO_CALL)
    table = table.assign(**dict(zip(["low", "high"], found.interval(), strict=True)), prob=prob, call=call)
    return table.iloc[np.lexsort([-np.abs(found.centre), -prob.round(6)])]
