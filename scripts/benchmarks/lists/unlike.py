"""Calls in simulated studies that are unlike Kang's, and unlike pyvalid's own model."""

from typing import Any

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

from ..bench import Bench, Figures
from ..planting import Changes
from ..scoring import compared, score, totals

SIMULATIONS: dict[str, dict[str, Any]] = {
    "off_trend": {"follows": 0.0},
    "against_trend": {"follows": -1.0},
    "on_trend": {"follows": 1.0},
    "unequal_depth": {"follows": 0.0, "deep_in_b": True},
    "plates": {"follows": 0.0, "cells": (40, 41), "depth": 30.0},
}


def simulated(
    seed: int, *, follows: float, deep_in_b: bool = False, cells: tuple[int, int] = (100, 600), depth: float = 1.0
) -> anndata.AnnData:
    """4 against 4 subjects and 600 genes. Each gene's mean, and the depth, range ten-fold over the subjects.

    Across genes log delta falls by 0.4 for each unit of log mu. Within a gene it ``follows`` that share of the trend,
    give or take a half. A tenth of the genes change in residual over-dispersion, and another tenth in mean by the
    square of the fold, since less would be lost among such subjects. The truth is in var["residual"] and var["mean"].
    """
    rng, genes, in_b = np.random.default_rng(seed), 600, np.arange(8) >= 4
    changes = {test: Changes.draw(genes, rng) for test in ("mean", "residual")}
    mean, residual = (np.log(each.fold)[:, None] * (in_b == each.in_b[:, None]) for each in changes.values())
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
    var = pd.DataFrame({test: change.truth for test, change in changes.items()}).rename(index="gene{}".format)
    return anndata.AnnData(sparse.csr_matrix(counts.astype(np.int32)), obs=obs, var=var)


def measure(bench: Bench) -> Figures:
    rows = []
    for name, settings in bench.cases(SIMULATIONS).items():
        for seed in bench.seeds:
            result = compared(study := simulated(seed, **settings))
            for test in ("residual", "mean"):
                rows.append({"test": test, "study": name} | score(result[test]["call"], study.var[test]))
    yield totals(rows, "study", "test")
    yield totals(rows, "test")
