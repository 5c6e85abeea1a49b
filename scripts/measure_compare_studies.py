"""Studies with known changes, for measure_compare.py. None of them is made with pyvalid's own model."""

from typing import Any

import anndata
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

SHARE, FOLDS = 0.1, (2, 3, 4)
SIMULATIONS: dict[str, dict[str, Any]] = {
    "means and depths ten-fold, delta off the trend": {"follows": 0.0},
    "the same, delta against the trend": {"follows": -1.0},
    "the same, delta on the trend": {"follows": 1.0},
    "off the trend, one condition ten times as deep": {"follows": 0.0, "deep_in_b": True},
    "off the trend, 40 cells a subject, as on plates": {"follows": 0.0, "cells": (40, 41), "depth": 30.0},
}


def _changes(genes: int, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    """Each gene's fold, which is 1 in most, and whether it is B that has the higher value."""
    return np.where(rng.random(genes) < SHARE, rng.choice(FOLDS, genes), 1), rng.random(genes) < 0.5


def _truth(fold: NDArray, in_b: NDArray) -> NDArray:
    return np.where(fold == 1, "none", np.where(in_b, "higher in B", "higher in A"))


def _split(cells: anndata.AnnData, rng: np.random.Generator) -> tuple[anndata.AnnData, NDArray, NDArray]:
    """The genes seen in 2% of the cells, their dense counts, and which cells are of the half of the donors in B."""
    cells = cells[:, np.asarray((cells.X > 0).mean(axis=0)).ravel() > 0.02]
    donors = rng.permutation(np.unique(cells.obs["donor"]))
    return cells, cells.X.toarray().astype(int), cells.obs["donor"].isin(donors[: len(donors) // 2]).to_numpy()


def _thinned(cells: anndata.AnnData, counts: NDArray, in_b: NDArray, truth: NDArray) -> anndata.AnnData:
    obs, var = cells.obs.assign(condition=np.where(in_b, "B", "A")), cells.var.assign(truth=truth)
    return anndata.AnnData(sparse.csr_matrix(counts.astype(np.int32)), obs=obs, var=var)


def thinned_means(cells: anndata.AnnData, seed: int) -> anndata.AnnData:
    """One condition keeps a half, a third or a quarter of some genes' molecules, which leaves delta as it was."""
    rng = np.random.default_rng(seed)
    cells, counts, in_b = _split(cells, rng)
    fold, higher_in_b = _changes(cells.n_vars, rng)
    kept = np.where(in_b[:, None] == higher_in_b, 1, 1 / fold)
    return _thinned(cells, rng.binomial(counts, kept), in_b, _truth(fold, higher_in_b))


def thinned_variability(cells: anndata.AnnData, seed: int) -> anndata.AnnData:
    """Some genes keep half their molecules: evenly in one condition, and in the other by a share that varies by cell.

    A share whose squared coefficient of variation is v turns 1 + delta into (1 + delta) (1 + v).
    """
    rng = np.random.default_rng(seed)
    cells, counts, in_b = _split(cells, rng)
    fold, higher_in_b = _changes(cells.n_vars, rng)
    size = counts.sum(axis=1) / counts.sum(axis=1).mean()
    for gene in np.flatnonzero(fold > 1):
        x = np.minimum(counts[:, gene], np.ceil(np.quantile(counts[:, gene] / size, 0.997) * size))
        delta = max((x * (x - 1)).sum() / (x.mean() ** 2 * (size**2).sum()) - 1, 0.03)
        shape = (1 / min((fold[gene] - 1) * delta / (1 + delta), 0.95) - 1) / 2
        share = np.where(in_b == higher_in_b[gene], rng.beta(shape, shape, len(size)), 0.5)
        counts[:, gene] = rng.binomial(counts[:, gene], share)
    return _thinned(cells, counts, in_b, _truth(fold, higher_in_b))


def simulated(
    seed: int, *, follows: float, deep_in_b: bool = False, cells: tuple[int, int] = (100, 600), depth: float = 1.0
) -> anndata.AnnData:
    """4 against 4 subjects and 600 genes. Each gene's mean, and the depth, range ten-fold over the subjects.

    Across genes log delta falls by 0.4 for each unit of log mu. Within a gene it ``follows`` that share of the trend,
    give or take a half. A tenth of the genes change in residual over-dispersion, and another tenth in mean by the
    square of the fold, since less would be lost among such subjects. The truth is in var["residual"] and var["mean"].
    """
    rng, genes, in_b = np.random.default_rng(seed), 600, np.arange(8) >= 4
    changes = {test: _changes(genes, rng) for test in ("mean", "residual")}
    mean, residual = (np.log(fold)[:, None] * (in_b == higher[:, None]) for fold, higher in changes.values())
    level = rng.normal(-0.3, 1.2, (genes, 1))
    log_mu = level + np.log(10) * rng.uniform(-0.5, 0.5, (genes, 8)) + 2 * mean
    slope = -0.4 * (follows + 0.5 * rng.normal(size=(genes, 1)))
    log_delta = -0.8 - 0.4 * level + 0.7 * rng.normal(size=(genes, 1)) + slope * (log_mu - level) + residual
    log_delta += 0.2 * rng.normal(size=(genes, 8)) + 0.3 * rng.normal(size=8)
    depths = depth * 10 ** ((in_b if deep_in_b else rng.permutation(np.linspace(0, 1, 8))) - 0.5)
    donor = np.repeat(np.arange(8), rng.integers(*cells, 8))
    delta, factors = np.exp(log_delta.T[donor]), depths[donor] * rng.lognormal(0, 0.35, len(donor))
    counts = rng.poisson(rng.gamma(1 / delta, delta * np.exp(log_mu.T[donor]) * factors[:, None]))
    obs = pd.DataFrame({"donor": donor, "condition": np.where(in_b[donor], "B", "A")}).rename(index="cell{}".format)
    var = pd.DataFrame({test: _truth(*change) for test, change in changes.items()}).rename(index="gene{}".format)
    return anndata.AnnData(sparse.csr_matrix(counts.astype(np.int32)), obs=obs, var=var)
