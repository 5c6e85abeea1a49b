"""The factor between two fits' scales of mu, which no gene should be blamed for."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.analysis.draws import holds_its_counts, in_pieces, pairing, pooled
from pyvalid.posterior.fit import Fit
from pyvalid.posterior.summaries import median
from pyvalid.study.cells.sizes import mode_of_ratios

BASICS_MIN_MEAN = 1.0
# With fewer counts than this, the prior pulls a gene's estimate down by more than a few per cent.
_ENOUGH_COUNTS = 10
_FEWEST_GENES = 50

type Pair[Item] = tuple[Item, Item]


def commonest_ratio(fits: Pair[Fit], genes: pd.Index, mu: NDArray) -> float:
    """The first fit's mu over the second's in the largest group of genes that change alike.

    ``mu`` holds the posterior medians of ``genes``. They are chosen by their count in both groups together, which
    does not favour a ratio in either direction.
    """
    chosen = np.ones(len(genes), bool)
    if all(map(holds_its_counts, fits)):
        totals = np.array([fit.counts.matrix.sum(axis=1)[fit.counts.genes.get_indexer(genes)] for fit in fits])
        in_smaller = totals.sum(axis=0) * totals.sum(axis=1).min() / max(totals.sum(), 1)
        chosen = in_smaller >= min(_ENOUGH_COUNTS, np.sort(in_smaller)[-_FEWEST_GENES:][0])
    return float(np.exp(mode_of_ratios(np.log(mu[0] / mu[1])[chosen]).centre))


def ratio_of_medians(fits: Pair[Fit], genes: pd.Index, mu: NDArray) -> tuple[float, int]:
    """The offset of ``BASiCS_CorrectOffset``, and how many genes it rests on. It is NaN if none has a mean of 1."""
    paired = pairing(*fits)

    def ratio(among: pd.Index) -> float:
        ours, theirs = (_typical_mu(fit, among)[draws] for fit, draws in zip(fits, paired, strict=True))
        return float(median(ours / theirs))

    chosen = genes[(mu[0] / ratio(genes) + mu[1]) / 2 >= BASICS_MIN_MEAN]
    return ratio(chosen) if len(chosen) else np.nan, len(chosen)


def _typical_mu(fit: Fit, genes: pd.Index) -> NDArray[np.float64]:
    """The median over some genes, in each draw."""
    mu, at = pooled(fit, "mu"), fit.counts.genes.get_indexer(genes)
    return in_pieces(lambda draws: median(mu[draws].take(at, axis=1)), len(mu), len(at))
