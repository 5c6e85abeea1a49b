"""Why a gene's variability was called: its own noise, a program, or a few cells.

Over-dispersions add. So if a gene's is F times as high on one side, and F' times once something is allowed for, that
something explains the share (F - F') / (F - 1). It is the cause if it explains more than half, and more than
anything else does.

Where a gene has almost no over-dispersion of its own, the little that noisy scores leave of a program still makes F'
large. So programs also explain the share of the rise in log(1 + delta) that the rise in their own variances accounts
for.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.analysis.calls.changes import QUANTITIES, Outcome
from pyvalid.study.cells.strays import upper_quantile
from pyvalid.study.design.matrix import Change
from pyvalid.study.group import QUANTILES, GroupFit
from pyvalid.study.programs.split import Split

OWN, PROGRAM, FEW_CELLS = "own", "program", "few cells"
COLUMNS = ("cause", "own_change", "own_low", "own_high", "cells_seen", "subjects_seen")
CAPTION = (
    "cause says whether a call is the gene's own noise, a program that many genes share, or a few cells. "
    "own_change is what is left without the last two, with its 95% interval. cells_seen and subjects_seen count "
    "those that show the call."
)
_GENES_NAMED, _PROGRAMS_TOLD = 3, 3

type Outcomes = Mapping[str, Mapping[str, Outcome]]
"""For each change, the outcome of each test."""


class _Sides(NamedTuple):
    """(gene, sample): the more variable side of each gene's call, and the other."""

    high: NDArray[np.bool_]
    low: NDArray[np.bool_]


def shown_names(genes: pd.Index, symbols: pd.Series | None) -> NDArray[np.object_]:
    """Each gene's symbol, or its name if it has none."""
    names = genes.to_numpy(object)
    return names if symbols is None else np.where(symbols.fillna("") == "", names, symbols.to_numpy(object))


def program_names(group: GroupFit, names: NDArray) -> list[str]:
    """Such as "program 2 (IFI6, MX1, ISG15)". ``names`` are those of all the study's genes."""
    leading = (group.fitted[group.programs.leading(at, _GENES_NAMED)] for at in range(len(group.programs)))
    return [f"{PROGRAM} {number} ({', '.join(map(str, names[genes]))})" for number, genes in enumerate(leading, 1)]


def explained(
    group: GroupFit, changes: Mapping[str, Change], found: Outcomes, genes: pd.Index, symbols: pd.Series | None
) -> dict[str, dict[str, Outcome]]:
    """The same outcomes, with the COLUMNS in each table of variability."""
    outcomes = {name: dict(tests) for name, tests in found.items()}
    for (name, test), causes in _causes_of_changes(group, changes, found, shown_names(genes, symbols)).items():
        outcomes[name][test] = replace(found[name][test], table=with_causes(found[name][test].table, causes, genes))
    return outcomes


def _causes_of_changes(
    group: GroupFit, changes: Mapping[str, Change], found: Outcomes, names: NDArray
) -> dict[tuple[str, str], pd.DataFrame]:
    """For each change and each test of variability, the COLUMNS of its calls, by the gene's position in the study."""
    called = {
        (name, test): np.flatnonzero(outcome.calls.called[group.fitted])
        for name, outcomes in found.items()
        for test, outcome in outcomes.items()
        if test != "mean"
    }
    tables = dict.fromkeys(called, _NO_CAUSES)
    if group.subset is None or not (called := {key: genes for key, genes in called.items() if len(genes)}):
        return tables
    every = np.unique(np.concatenate([*called.values()]))
    split = Split.of(group, every, {name: changes[name] for name, _ in called})
    for (name, test), genes in called.items():
        change, quantity, at = changes[name], QUANTITIES[test], np.searchsorted(every, genes)
        unit = np.log(2) if quantity.is_ratio else 1.0
        estimate = found[name][test].table[quantity.change].to_numpy()[group.fitted[genes]] * unit
        own, whole, trimmed = split.change(name, change, test)[:, at]
        own, trimmed = (_carried(each, whole[:, 0], estimate) for each in (own, trimmed))
        ends = np.array([change.samples[change.signs > 0].any(axis=0), change.samples[change.signs < 0].any(axis=0)])
        sides = _Sides(ends[(estimate < 0).astype(int)], ends[(estimate > 0).astype(int)])
        left = [np.expm1(np.sign(estimate) * each[:, 0]) / np.expm1(np.abs(estimate)) for each in (own, trimmed)]
        delta = np.exp(_average(group.estimates.dispersion.own[genes], sides.high))
        risen = np.log1p(delta) - np.log1p(delta * np.exp(-np.abs(estimate)))
        left[0] = np.minimum(left[0], 1 - split.brought(at, *sides) / risen)
        program = np.array([*program_names(group, names), OWN])[split.program(at, *sides)]
        log_delta = group.estimates.dispersion.own[genes].astype(float)
        if test == "residual":
            level = group.tally.level[genes]
            log_delta -= group.priors.expected(level, group.estimates.mean.own[genes]) + group.priors.shift(level)
        cells, subjects = _seen(group, genes, log_delta, sides.high, _average(log_delta, sides.low))
        tables[name, test] = _table(group.fitted[genes], left, program, own / unit, trimmed / unit, cells, subjects)
    return tables


def causes_of_variability(
    group: GroupFit, high: NDArray[np.intp], low: NDArray[np.intp], names: NDArray
) -> pd.DataFrame:
    """The same for the genes at these positions in the study, which are highly and lowly variable.

    A cause explains more than half of a highly variable gene's over-dispersion. A lowly variable gene's is its own. The
    change is epsilon, which is against the trend.
    """
    genes = np.searchsorted(group.fitted, np.concatenate([high, low]))
    if group.subset is None or not len(genes):
        return _NO_CAUSES
    split, is_high = Split.of(group, genes, {}), np.arange(len(genes)) < len(high)
    estimate = group.estimates.epsilon.quantiles(QUANTILES[:1])[genes, 0]
    own, whole, trimmed = split.log_delta()
    own, trimmed = (each + (estimate - whole[:, 0])[:, None] for each in (own, trimmed))
    left = [np.where(is_high, np.exp(each[:, 0] - estimate), 1) for each in (own, trimmed)]
    everywhere = np.ones((len(genes), len(group.design.subjects)), bool)
    program = np.array([*program_names(group, names), OWN])[
        split.program(np.arange(len(genes)), everywhere, ~everywhere)
    ]
    epsilon = group.estimates.dispersion.own[genes] - group.estimates.trend[genes, None]
    cells, above = _seen(group, genes, epsilon, everywhere, np.zeros(len(genes)))
    subjects = np.where(is_high, above, len(set(group.design.subjects)) - above)
    return _table(group.fitted[genes], left, program, own, trimmed, np.where(is_high, cells, np.nan), subjects)


def with_causes(table: pd.DataFrame, causes: pd.DataFrame, genes: pd.Index) -> pd.DataFrame:
    """A table that is indexed by some of the study's ``genes``, with the COLUMNS. They are blank without a call."""
    columns = causes.set_axis(genes[causes.index]).reindex(table.index)
    return pd.concat([table, columns.assign(cause=columns["cause"].fillna("").astype(str))], axis=1)


def summary(calls: pd.DataFrame, what: str) -> str:
    """Such as "Of the {what}, 19 are program 2 (IFI6, MX1, ISG15), and 4 are the genes' own.", or "" without causes."""
    if "cause" not in calls or (calls := calls[calls["cause"] != ""]).empty:
        return ""
    causes, groups = calls["cause"], calls.get("group")
    kind = causes.str.extract(f"^({OWN}|{PROGRAM}|{FEW_CELLS})", expand=False).to_numpy()
    names = causes.to_numpy(object) if groups is None else causes.to_numpy(object) + " of " + groups.to_numpy(object)
    programs = pd.Series(names[kind == PROGRAM]).value_counts()
    counts = [*programs.head(_PROGRAMS_TOLD).items(), ("other programs", programs.iloc[_PROGRAMS_TOLD:].sum())]
    counts += [("due to a few cells", (kind == FEW_CELLS).sum())]
    counts += [("the gene's own" if (own := (kind == OWN).sum()) == 1 else "the genes' own", own)]
    parts = [f"{count:,} {'is' if count == 1 else 'are'} {cause}" for cause, count in counts if count]
    return f"Of the {what}, {', and '.join(filter(None, [', '.join(parts[:-1]), parts[-1]]))}."


_NO_CAUSES = pd.DataFrame(np.zeros((0, len(COLUMNS))), pd.Index([], int), list(COLUMNS)).astype({"cause": object})


def _table(
    genes: NDArray, left: list[NDArray], program: NDArray, own: NDArray, trimmed: NDArray, *seen: NDArray
) -> pd.DataFrame:
    """``left`` has the shares that the programs leave unexplained, and those that the few cells do."""
    shared = (left[0] < 0.5) & (program != OWN)
    few = left[1] < np.where(shared, left[0], 0.5)
    cause = np.select([few & shared, few, shared], [f"{FEW_CELLS}, which share " + program, FEW_CELLS, program], OWN)
    values = [cause.astype(object), *np.where(few[:, None], trimmed, own).T, *seen]
    return pd.DataFrame(dict(zip(COLUMNS, values, strict=True)), genes)


def _carried(part: NDArray, whole: NDArray, estimate: NDArray) -> NDArray[np.float64]:
    """From the (gene, quantile) ``part`` of a change in the subset to that in all the cells.

    The ``estimate`` from all the cells corrects the subset's ``whole`` change, and the part takes its share of that.
    """
    share = np.divide(part[:, 0], whole, out=np.ones_like(whole), where=whole != 0).clip(0, 1)
    return part + (share * (estimate - whole))[:, None]


def _average(values: NDArray, where: NDArray[np.bool_]) -> NDArray[np.float64]:
    where = where & np.isfinite(values)
    return np.where(where, values, 0).sum(axis=1) / np.maximum(where.sum(axis=1), 1)


def _seen(group: GroupFit, genes: NDArray, values: NDArray, side: NDArray, usual: NDArray) -> tuple[NDArray, NDArray]:
    """The cells and the subjects that show a call, among the (gene, sample) ``side``.

    ``values`` are the samples' log delta, less whatever the test allows for. A subject shows the call if its value is
    above the ``usual`` one. A cell does if its count is beyond the 99.9% point that its sample would have at that
    value.
    """
    cells = group.cells
    entries = cells.counts[genes].tocoo()
    gene, cell, count = (each[entries.data > 1] for each in (entries.row, entries.col, entries.data))
    sample, delta = (
        cells.sample[cell],
        np.exp(np.nan_to_num(group.estimates.dispersion.own[genes] - values) + usual[:, None]),
    )
    mean = np.exp(group.tally.log_mu[genes][gene, sample]) * group.tally.factors_at(genes[gene], cells.positions[cell])
    beyond = side[gene, sample] & (count > upper_quantile(mean, delta[gene, sample]))
    seen = np.bincount(gene, beyond * (group.tally.cells / cells.sizes)[sample], len(genes)).round()
    by_subject = pd.DataFrame(np.where(side, values - usual[:, None], np.nan).T).groupby(
        np.array(group.design.subjects)
    )
    return seen, (by_subject.mean() > 0).sum().to_numpy(float)
