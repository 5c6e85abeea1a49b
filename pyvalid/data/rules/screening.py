"""Judging would-be genes and cells by their numbers.

A line is one gene across the cells, or one cell across the genes. However much real counts vary, each is a Poisson draw
given its mean. So they have at least Poisson noise, at least exp(-mean) zeros, and repeat a value v with a chance of at
most Poisson(v; v). Sums, row numbers and labels break these bounds. Lengths and positions do not, but they are out of
scale and do not follow the genes' means.

Size alone proves little: a real gene can hold 90% of the counts, and a real cell can be a thousand times deeper than
the rest. So the verdict also weighs whether the line's name is unlike the others.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

# Chances that real counts would look so regular: the first is proof, and the second a reason to ask.
_PROOF, _DOUBT = 1e-6, 0.01
# The lines at each end, where tables keep their annotations, and the largest and fullest lines, are examined.
EDGE = 12
_LEAST_FILLED, _CONTROLS = 0.3, 15
# A line's median over a large cell's mean, or over the mean total of the smaller genes.
_LARGE, _IMPOSSIBLE = 20, {"cell": 5000, "gene": 1000}
_LEAST_CORRELATION, _POSITIONS_TO_CORRELATE = 0.3, 20


class Verdict(Enum):
    LEAVE_OUT = auto()
    REFUSE = auto()
    WARN = auto()


class Finding(NamedTuple):
    verdict: Verdict
    reason: str
    """Completes 'its values ...'."""


class Margin(NamedTuple):
    """At each position, the sum of some lines, and how many of them are above zero."""

    total: NDArray
    detected: NDArray

    @classmethod
    def of(cls, lines: sparse.sparray) -> "Margin":
        lines = lines.tocsr()
        is_count = (lines.data > 0) & (lines.data < np.inf)
        values, at = (lines.data, lines.indices) if is_count.all() else (lines.data[is_count], lines.indices[is_count])
        return cls(np.bincount(at, values, lines.shape[1]), np.bincount(at, minlength=lines.shape[1]))


def screen(
    lines: sparse.sparray, kind: Literal["gene", "cell"], is_odd: NDArray[np.bool_], unseen: Sequence[Margin]
) -> dict[int, Finding]:
    """The findings about the rows of ``lines``, by position.

    ``is_odd`` marks the names that are unlike the others. A total may also cover lines that are not given, and each of
    ``unseen`` is one set of those. Lines that are left out are taken away and the rest judged again, because one
    annotation can hide another.
    """
    findings: dict[int, Finding] = {}
    left, lines = np.arange(lines.shape[0]), sparse.csr_array(lines, dtype=float)
    while len(left) >= 3:
        table = _Table(lines[left], kind, is_odd[left], unseen)
        found = {int(left[at]): finding for at in table.suspects() if (finding := table.judge(at))}
        if len(found) > len(left) / 2 or (len(found) > EDGE and table.is_strange_throughout()):
            break  # There are no ordinary lines to stand out from.
        gone = {at: finding for at, finding in found.items() if finding.verdict is Verdict.LEAVE_OUT}
        if not gone:
            return findings | found
        findings |= gone
        left = np.setdiff1d(left, [*gone])
    return findings


@dataclass(eq=False)
class _Table:
    given: sparse.csr_array
    kind: Literal["gene", "cell"]
    is_odd: NDArray[np.bool_]
    unseen: Sequence[Margin]

    def __post_init__(self) -> None:
        self.lines = self.given
        if not 0 <= self.lines.data.min(initial=0) <= self.lines.data.max(initial=0) < np.inf:  # NaN fails too.
            self.lines = abs(self.given)
            self.lines.data[~np.isfinite(self.lines.data)] = 0
        self.margin = Margin.of(self.lines)
        self.means = self.lines.sum(axis=1) / self.lines.shape[1]
        in_use = self.margin.detected >= 2
        self.filled = self.lines.sign() @ in_use / max(in_use.sum(), 1)

    def suspects(self) -> NDArray[np.intp]:
        filled, every = self.filled, np.arange(len(self.filled))
        chosen = [every[:EDGE], every[-EDGE:], np.argsort(self.means)[-EDGE:], np.argsort(filled)[-EDGE:]]
        suspects = np.unique(np.concat([*chosen, every[self.is_odd]]))
        return suspects[filled[suspects] >= _LEAST_FILLED]

    def is_strange_throughout(self) -> bool:
        """Whether lines that nothing marks out are faulted too, as in a made-up matrix. A few are tried."""
        rest = np.setdiff1d(np.flatnonzero(self.filled >= _LEAST_FILLED), self.suspects())
        tried = rest[:: len(rest) // _CONTROLS + 1]
        return len(rest) > EDGE and sum(bool(self.judge(at)) for at in tried) > len(tried) / 3

    def judge(self, at: int) -> Finding | None:
        values, is_odd = self.lines[[at]].toarray()[0], self.is_odd[at]
        if_named_oddly = Verdict.LEAVE_OUT if is_odd else Verdict.REFUSE
        for more in self.unseen:
            if _is_sum(values, self.margin.total - values + more.total, any_share=is_odd):
                return Finding(Verdict.LEAVE_OUT, f"are the sum or mean of the other {self.kind}s")
            if _is_tally(values, self.margin.detected - (values > 0) + more.detected):
                return Finding(Verdict.LEAVE_OUT, f"count the other {self.kind}s that are above zero")
        if _is_numbering(values):
            return Finding(if_named_oddly, "are running numbers")
        if is_odd and self._is_fractional[at] and self._is_fractional.mean() < 0.25:
            return Finding(Verdict.LEAVE_OUT, "are not whole numbers, while those of the others are")
        follows = self._follows(at)
        if (values > 0).mean() >= 2 / 3 and not follows and _chance_of_repeats(values, self._cap) < _PROOF:
            is_flat_gene = self.kind == "gene" and not is_odd and np.ptp(values) == 0
            return Finding(Verdict.WARN if is_flat_gene else if_named_oddly, "repeat like labels")
        if is_odd and (chance := _chance_of_so_little_noise(values) * self.is_odd.sum()) < _DOUBT:
            return Finding(Verdict.LEAVE_OUT if chance < _PROOF else Verdict.REFUSE, "vary less than counts can")
        return self._by_size(at, values, follows)

    def _by_size(self, at: int, values: NDArray[np.float64], follows: bool | None) -> Finding | None:
        is_odd, means = self.is_odd[at], self.means
        if self.kind == "cell":  # Not the median cell, which may be an empty droplet.
            scale = np.sort(means)[-min(EDGE, len(means) // 2 + 1)]
        else:
            smaller = means[means < means[at] / 10]
            scale = smaller.sum() if len(smaller) >= max(5, len(means) - EDGE) else np.inf
        size = np.median(values) / scale if scale else 0
        if follows is False:
            # A damaged cell or one of a rare type follows poorly too, so that alone is only a reason to ask.
            unrelated, is_full = "are unrelated to the genes' counts", (values > 0).mean() >= 0.9
            is_fullest = self.filled[at] > self.filled[~self.is_odd].max(initial=0)
            if is_full and (size >= _LARGE or (is_odd and is_fullest)):
                return Finding(Verdict.LEAVE_OUT if is_odd else Verdict.REFUSE, unrelated)
            peers = self._correlations[~self.is_odd & (self.filled >= _LEAST_FILLED)]
            if is_odd and self._correlations[at] < peers.min(initial=1):
                return Finding(Verdict.REFUSE, unrelated)
        if size >= (_LARGE if is_odd and not follows else _IMPOSSIBLE[self.kind]):
            return Finding(Verdict.REFUSE, f"are out of scale with those of the other {self.kind}s")
        if len(means) >= 10 and means[at] > means.sum() / 2:
            return Finding(Verdict.WARN, f"add up to more than those of the {len(means) - 1:,} others that were seen")
        return None

    def _follows(self, at: int) -> bool | None:
        """Whether a cell's counts rise with the genes' means, as the other cells' do. None if they cannot tell."""
        if self.kind == "gene" or self.lines.shape[1] < _POSITIONS_TO_CORRELATE:
            return None
        usual = np.median(self._correlations[self.means > 0])
        return bool(self._correlations[at] >= usual / 2) if usual >= _LEAST_CORRELATION else None

    @cached_property
    def _correlations(self) -> NDArray[np.float64]:
        """Of each line's log(1 + x) with the sum of the other lines' logs, from sums over the entries above zero."""
        logs, size = self.lines.log1p(), self.lines.shape[1]
        profile = logs.sum(axis=0) - logs.sum() / size
        own = logs.power(2).sum(axis=1) - logs.sum(axis=1) ** 2 / size
        shared = logs @ profile
        others = profile @ profile - 2 * shared + own
        return (shared - own) / np.sqrt(np.maximum(own * others, 1e-12))

    @cached_property
    def _is_fractional(self) -> NDArray[np.bool_]:
        values = self.given.data
        rows = np.searchsorted(self.given.indptr, np.flatnonzero(values != abs(np.rint(values))), side="right") - 1
        return np.bincount(rows, minlength=self.given.shape[0]) > 0

    @cached_property
    def _cap(self) -> float:
        """The largest value, if some line only touches it. Counts of short UMIs stop at a cap, and repeat there."""
        largest = self.lines.max()
        touches = (self.lines == largest).sum(axis=1)
        return largest if (touches > 0).sum() > 1 and touches[touches > 0].min() < self.lines.shape[1] / 2 else np.inf


def _is_sum(values: NDArray[np.float64], others: NDArray[np.float64], *, any_share: bool) -> bool:
    """Whether x equals the others' sum r, or c r, more closely than counting noise allows.

    If x and r are counts with means in the ratio c, then sum (x - c r)^2 / (c r (1 + c)) is at least chi-squared. It is
    enough to be close, because a total may have been taken before a few genes or cells were removed.
    """
    if np.array_equal(values, others) and np.count_nonzero(values) >= 12:
        return True
    share = values.sum() / max(others.sum(), 1)
    if not (0 if any_share else 0.8) < share < 1.25:
        return False
    expected = share * others[large := share * others >= 5]
    squares = np.maximum((values[large] - expected) ** 2, 1 / 12)  # Whole numbers cannot be closer than by rounding.
    chance = special.chdtr(large.sum() - 1, (squares / expected / (1 + share)).sum())
    return bool(large.sum() >= 4 and chance < 10 * _PROOF)


def _is_numbering(values: NDArray[np.float64]) -> bool:
    """Whether the values go up or down in steps of one. A few counts may do so once sorted, but not twenty."""
    orders = [values, values[::-1], *([np.sort(values)] if len(values) >= 20 else [])]
    return len(values) >= 8 and any(np.mean(np.diff(order) == 1) >= 0.9 for order in orders)


def _is_tally(values: NDArray[np.float64], detected: NDArray[np.float64]) -> bool:
    """Whether x is the number of other lines above zero. Those may still include a few annotations."""
    extra = (detected - values)[values > 0]
    return len(extra) >= 10 and len(np.unique(values)) >= 4 and np.ptp(extra) == 0 and 0 <= extra[0] <= EDGE


def _chance_of_repeats(values: NDArray[np.float64], cap: float) -> float:
    """A bound on the chance that counts above zero equal their predecessor as often as these do."""
    before, after = values[:-1], values[1:]
    counted = (before > 0) & (before < cap)
    repeats, before = int((before == after)[counted].sum()), before[counted]
    if repeats <= 0.6 * len(before):
        return 1.0
    most = np.exp(before * np.log(before) - before - special.gammaln(before + 1)).mean()
    return float(special.bdtrc(repeats - 1, len(before), most))


def _chance_of_so_little_noise(values: NDArray[np.float64]) -> float:
    """The smaller chance, for Poisson counts of this mean, of so small a variance and of so few zeros."""
    mean, size = values.mean(), len(values)
    if size < 8:
        return 1.0
    variance = special.chdtr(size - 1, size * values.var() / mean)
    return float(min(variance, special.bdtr(int((values == 0).sum()), size, np.exp(-mean))))
