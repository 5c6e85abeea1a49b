"""Finding programs: the directions in which the residuals of many genes vary together.

Were the genes independent, the eigenvalues of the correlation matrix of G genes in N cells would lie below the edge of
the Marchenko-Pastur law, (1 + sqrt(G / N))^2. Each eigenvector clear of that edge is a program. They are then rotated
by varimax, so that each has a few heavy genes and can be read as a list.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import linalg

from pyvalid.study.cells.subset import Subset

MOST_GENES, MOST_PROGRAMS = 1000, 30
# A gene takes part if it is seen in this many cells.
_LEAST_SEEN = 20
# An eigenvalue must pass the edge by this many of the Tracy-Widom law's units. Noise does so in under 1 case in 1,000.
_MARGIN = 4.0
# A direction that no gene is correlated with by this much is no set of genes, but a faint trace of depth or the like.
LEAST_LOADING = 0.15
_FOLDS = 8
_ROTATIONS, _TOLERANCE = 200, 1e-6


@dataclass(frozen=True, eq=False)
class Programs:
    """The programs of one group of cells, the strongest first."""

    genes: NDArray[np.intp]
    """Those that the programs were found in, the most variable first."""
    residuals: NDArray[np.float32]
    """(gene, cell) of those genes in the subset, net of depth."""
    whole_scores: NDArray[np.float32]
    """(program, cell), with what follows depth left in. A strong program makes cells larger, so that is part of it."""
    weights: NDArray[np.float32]
    """(gene, program). A cell's scores are its residuals times these, and have an sd of 1."""
    loadings: NDArray[np.float32]
    """(gene, program): the correlation of each gene's residual with the program itself, free of the scores' noise."""
    eigenvalues: NDArray[np.float64]
    """The largest, as multiples of the least that counts as a program."""

    @classmethod
    def find(cls, cells: Subset, delta: NDArray, most: int = MOST_PROGRAMS) -> Self:
        """``delta`` is each gene's over-dispersion within samples."""
        genes = most_variable(cells, MOST_GENES)
        residuals = cells.net_of_depth(whole := cells.residuals(genes, delta))
        freedom, most = len(cells.sample) - 2 * len(cells.sizes) - 1, min(most, len(genes) // 3)
        if most < 1 or freedom < _LEAST_SEEN:
            none = np.zeros((len(genes), 0), np.float32)
            return cls(genes, residuals, residuals[:0], none, none, np.zeros(0))

        # The law holds if every cell has the same variance, as well as every gene (Landa, Zhang and Kluger 2022).
        squares, by_cell = residuals**2, np.ones(len(cells.sample), np.float32)
        for _ in range(3):
            by_gene = 1 / (squares @ by_cell + np.float32(1e-6))
            by_cell = 1 / (by_gene @ squares + np.float32(1e-6 / len(by_cell)))
        by_gene = 1 / np.sqrt(squares @ by_cell + np.float32(1e-6))
        even = np.multiply(residuals, np.sqrt(by_cell)[None, :], out=squares)
        correlation = (even @ even.T) * np.outer(by_gene, by_gene)
        values, vectors = linalg.eigh(correlation, subset_by_index=(len(genes) - most, len(genes) - 1))
        values, vectors = values[::-1].astype(float), vectors[:, ::-1].astype(float)

        ratio, least = len(genes) / freedom, _least_eigenvalue(len(genes), freedom)
        kept, vectors = values[values > least], vectors[:, values > least]
        # A program of strength t, in units of the noise, gives the eigenvalue (1 + t)(1 + ratio / t).
        half = (kept - 1 - ratio) / 2
        strength = half + np.sqrt(half**2 - ratio)
        rotation = _varimax(vectors * np.sqrt(strength)[None, :])
        loadings, weights = (vectors * scale[None, :] @ rotation for scale in (np.sqrt(strength), kept**-0.5))
        order = np.argsort(-(loadings**2).sum(axis=0), kind="stable")
        order = order[np.abs(loadings).max(axis=0)[order] >= LEAST_LOADING]
        signs = np.where((loadings**3).sum(axis=0) < 0, -1, 1)[None, :]
        weights = ((weights * signs)[:, order] * by_gene[:, None]).astype(np.float32)
        weights /= (weights.T @ residuals).std(axis=1)[None, :]
        loadings = (loadings * signs)[:, order].astype(np.float32)
        return cls(genes, residuals, weights.T @ whole, weights, loadings, values / least)

    def __len__(self) -> int:
        return self.weights.shape[1]

    @cached_property
    def scores(self) -> NDArray[np.float32]:
        """(program, cell) scores in the subset, net of depth."""
        return self.weights.T @ self.residuals

    @cached_property
    def noise(self) -> NDArray[np.float32]:
        """The variance that the genes' own noise gives each program's scores."""
        own = np.vecdot(self.residuals, self.residuals) * np.maximum(1 - (self.loadings**2).sum(axis=1), 0)
        return own @ self.weights**2 / self.residuals.shape[1]

    def apart_from(
        self, genes: NDArray[np.intp], cells: Subset, delta: NDArray
    ) -> Iterator[tuple[NDArray[np.intp], NDArray[np.float32]]]:
        """Some positions in ``genes`` at a time, and (program, cell) whole scores that are made without those genes.

        A gene would otherwise explain its own noise. The genes of a program are dealt out among the folds in turn.
        """
        sizes = np.abs(np.pad(self.loadings, ((0, 0), (0, 1))))
        order = np.lexsort([-sizes.max(axis=1), sizes.argmax(axis=1)])
        rows = pd.Index(self.genes[order]).get_indexer(genes)
        fold = np.where(rows < 0, -1, np.argsort(np.argsort(rows)) % _FOLDS)
        for each in np.unique(fold):
            own = order[rows[fold == each]] if each >= 0 else order[:0]
            theirs = self.weights[own].T @ cells.residuals(self.genes[own], delta)
            yield np.flatnonzero(fold == each), self.whole_scores - theirs

    def leading(self, program: int, count: int) -> NDArray[np.intp]:
        """The genes that rise most with a program."""
        return self.genes[np.argsort(-self.loadings[:, program], kind="stable")[:count]]


def most_variable(cells: Subset, count: int) -> NDArray[np.intp]:
    """The genes whose counts vary most beyond counting noise, by (variance - mean) / (mean + 1/2), the highest first.

    The half keeps rare genes from leading on a few high counts.
    """
    counts = cells.counts.astype(np.float32)
    mean = counts.sum(axis=1) / len(cells.sample)
    counts.data **= 2
    ranked = np.argsort((mean + mean**2 - counts.sum(axis=1) / len(cells.sample)) / (mean + 0.5), kind="stable")
    return ranked[np.diff(counts.indptr)[ranked] >= _LEAST_SEEN][:count]


def _least_eigenvalue(genes: int, freedom: int) -> float:
    """The edge and its margin, with the centre and scale of Johnstone (2001)."""
    root = np.sqrt(genes) + np.sqrt(freedom)
    return float(root * (root + _MARGIN * (genes**-0.5 + freedom**-0.5) ** (1 / 3)) / freedom)


def _varimax(loadings: NDArray) -> NDArray[np.float64]:
    """The rotation that maximises the variance of each column's squared loadings (Kaiser 1958)."""
    rotation, before = np.eye(loadings.shape[1]), 0.0
    for _ in range(_ROTATIONS if loadings.shape[1] > 1 else 0):
        turned = loadings @ rotation
        squares = turned**2
        left, values, right = np.linalg.svd(loadings.T @ (turned * (squares - squares.mean(axis=0, keepdims=True))))
        rotation = left @ right
        if values.sum() < before * (1 + _TOLERANCE):
            break
        before = values.sum()
    return rotation
