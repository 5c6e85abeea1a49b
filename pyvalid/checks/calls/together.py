"""Trials of what rests on genes that vary together: changes in programs and in pairs, and the causes of calls."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.analysis.calls.causes import OWN, PROGRAM
from pyvalid.analysis.calls.changes import higher_in
from pyvalid.analysis.calls.efdr import NO_CALL
from pyvalid.analysis.compare.group import GroupComparison
from pyvalid.analysis.programs.result import FoundPrograms
from pyvalid.checks.calls.planting import Planter
from pyvalid.checks.calls.rules import OnCounts
from pyvalid.checks.calls.scores import MARGIN, rate_limits
from pyvalid.checks.calls.subjects import GROUPS
from pyvalid.checks.calls.trials import Trials
from pyvalid.report.verdict import Verdict
from pyvalid.support.checkpoint import Record

MOST_TRIALS, LEAST_GENES = 4, 100
PROGRAM_GENES, PAIRS, PAIR_GENES = 40, 30, 200
WRONG_CAUSES = 0.1
"""The share of the causes that may be wrong."""
# The sd of the log of a planted factor.
_SD = 0.7
_LEADING = 10
_KINDS = ("programs", "pairs", "program causes", "own causes")


class Planted(NamedTuple):
    """What differs between the first group of cells and the second. Genes are given by their positions."""

    matrix: sparse.csr_array
    program: NDArray[np.intp]
    """These genes share a factor in the first group, and have none in the second."""
    pairs: NDArray[np.intp]
    """(2, pair). Each gene has a factor in both groups, and a pair's is the same one only in the first."""
    own: NDArray[np.float64]
    """Each gene's fold change in its own over-dispersion."""


def plant(
    planter: Planter, own: NDArray, first: NDArray[np.bool_], rng: np.random.Generator, pairs: int = PAIRS
) -> Planted:
    """A program and some pairs among the most expressed third of the genes that the folds ``own`` leave alone."""
    free = np.flatnonzero(own == 1)
    free = rng.permutation(free[np.argsort(-planter.means[free].mean(axis=1), kind="stable")][: len(free) // 3])
    size = min(PROGRAM_GENES, len(free) // 3)
    program, paired = free[:size], free[size:][: 2 * min(pairs, size // 2)].reshape(2, -1)
    shared, left, right = (rng.lognormal(-(_SD**2) / 2, _SD, (rows, len(first))) for rows in (1, *map(len, paired)))
    factors = [*np.where(first, shared, 1).repeat(size, axis=0), *left, *np.where(first, left, right)]
    planter = replace(planter, counts=replace(planter.counts, matrix=planter.change_dispersions(own, first, rng)))
    return Planted(planter.scaled(np.concatenate([program, *paired]), factors, rng), program, paired, own)


def trial(trials: Trials, index: int, rng: np.random.Generator) -> dict[str, NDArray]:
    assert isinstance(trials.test, OnCounts)
    counts, (_, own) = trials.divided(rng), trials.changes.draw(len(trials.counts.genes), rng)
    planted = plant(trials.planter, own, (counts.cell_table["group"] == GROUPS[0]).to_numpy(), rng)
    compared = trials.test.compare(replace(counts, matrix=planted.matrix), with_cells=True)
    return {"scores": score(compared, planted, GROUPS[0], PAIR_GENES).to_numpy()}


def score(compared: GroupComparison, planted: Planted, first: str, pair_genes: int) -> pd.DataFrame:
    """For each kind of finding: how many were ``planted`` in ``first`` and ``found``, and the ``wrong`` ``calls``."""
    genes, fit, thresholds, up = compared.genes, compared.fit, compared.thresholds, higher_in(first)
    found = FoundPrograms.of(compared.study, thresholds, pair_genes)

    leading = (fit.fitted[fit.programs.leading(at, _LEADING)] for at in range(len(fit.programs)))
    is_planted = np.array([np.isin(each, planted.program).mean() > 0.5 for each in leading], bool)
    calls = found.programs["call"].to_numpy()
    rows = [(1, int((calls[is_planted] == up).any()), (calls != NO_CALL).sum(), (calls[~is_planted] != NO_CALL).sum())]

    # A gene that was given more variance is less correlated with all the others, so its other pairs change too.
    ends, calls = np.array([genes.get_indexer(found.pairs[end]) for end in ("gene", "partner")]), found.pairs["call"]
    partner = np.full(len(genes), -1)
    partner[planted.pairs] = planted.pairs[::-1]
    is_planted = partner[ends[0]] == ends[1]
    untouched = ~(np.isin(ends, planted.program) | (partner[ends] >= 0) | (planted.own[ends] != 1)).any(axis=0)
    rows.append(
        (
            is_planted.sum(),
            (calls[is_planted] == up).sum(),
            (calls != NO_CALL).sum(),
            (calls[untouched] != NO_CALL).sum(),
        )
    )

    causes = next(iter(compared.explained.values()))["residual"].table["cause"]
    for cause, members in {PROGRAM: planted.program, OWN: np.flatnonzero(planted.own != 1)}.items():
        given = causes.iloc[members]
        right, called = given.str.startswith(cause).sum(), (given != "").sum()
        rows.append((len(given), right, called, called - right))
    return pd.DataFrame(rows, pd.Index(_KINDS, name="finding"), ["planted", "found", "calls", "wrong"])


def judged(records: Iterable[Record], efdr: float, alpha: float) -> pd.DataFrame:
    """The trials together, with a verdict on each kind's share of wrong calls."""
    scores, rows = np.array([record["scores"] for record in records]), {}
    for kind, (planted, found, calls, wrong) in zip(_KINDS, scores.transpose(1, 2, 0), strict=True):
        low, high = rate_limits(wrong, calls, alpha)
        allowed = WRONG_CAUSES if kind.endswith("causes") else efdr
        verdict: Verdict = "fail" if low > allowed else "pass" if high <= MARGIN * allowed else "inconclusive"
        rows[kind] = verdict, planted.sum(), found.sum(), calls.sum(), wrong.sum(), allowed, low, high
    columns = ["verdict", "planted", "found", "calls", "wrong", "allowed", "wrong_low", "wrong_high"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("finding")
