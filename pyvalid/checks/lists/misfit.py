"""Does the model describe the counts, in the two ways that the lists rest on?

A test of variability sums up a sample's counts by one delta, which is fair only if they are about negative binomial.
And every test takes the samples to scatter alike about their conditions, which one spoilt or mislabelled sample undoes.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from pyvalid.checks.lists.finding import Finding
from pyvalid.checks.lists.gene_list import Floats, GeneList, groups_by_calls
from pyvalid.study.cells.tally import Tally
from pyvalid.study.group import GroupFit
from pyvalid.study.model.mixed import Conditional, Sites

MISPLACED, MOST_MISSHAPEN = 0.05, 0.25
"""A gene is misshapen if that share of its cells is surely misplaced. So many of the genes or calls may be."""
MOST_SCATTER, MOST_ODD_SHARE = 2.0, 0.25
"""A sample is odd at that many times the typical one's scatter. Those may hold this share of a group's variance."""
SHAPE, SAMPLES = "shape", "samples"
_GENES, _LEAST_GENES = 200, 20
_CUTS = np.array([0, 0.5, 1, 2])
_SURELY = 3
# Below this many counts in the average sample, a sample's own estimate is far from Normal.
_LEAST_COUNTS = 20


def ask(lists: list[GeneList], genes: pd.Index, rng: np.random.Generator) -> tuple[Finding, pd.DataFrame]:
    """The finding, whose details are the genes' shapes, and each sample's scatter. ``genes`` are the study's."""
    shapes, samples = [], []
    for name, fit in groups_by_calls(lists).items():
        called = np.any([each.called for each in lists if each.group == name and each.test != "mean"], axis=0)
        drawn, calls = (rng.permutation(each)[:_GENES] for each in (len(called), np.flatnonzero(called)))
        some = np.union1d(drawn, calls)
        columns = {"group": name, "at_random": np.isin(some, drawn), "called": called[some]}
        shapes.append(pd.DataFrame(columns | _shapes(fit, some), genes[fit.fitted[some]]))
        samples.append(pd.DataFrame({"group": name, "cells": fit.tally.cells, **_scatter(fit)}, fit.design.samples))
    by_gene, by_sample = pd.concat(shapes), pd.concat(samples)
    rows = {SHAPE: _judge_shapes(by_gene), SAMPLES: _judge_samples(by_sample)}
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("aspect")
    return Finding(table, by_gene.sort_values("misplaced", ascending=False, kind="stable")), by_sample


def _shapes(fit: GroupFit, genes: NDArray[np.intp]) -> dict[str, NDArray]:
    """The largest gap between the shares of cells that have, and that should have, at most some count.

    The counts are 0, and a half, one and two times the sample's mean. Each sample has its own mu and delta.
    """
    tally = fit.tally.select(genes)
    delta = np.exp(np.nan_to_num(fit.estimates.dispersion.own[genes].astype(float)))
    odds = tally.node_sizes[:, None, :] * np.exp(tally.log_mu) * delta
    gaps, errors = [], []
    for cut in np.floor(_CUTS[:, None, None] * tally.totals / tally.cells):
        below = special.betainc(1 / delta, cut + 1, 1 / (1 + odds))
        expected = np.where(tally.silent, tally.cells, (tally.node_cells * below).sum(axis=0))
        gaps.append((_cells_up_to(tally, cut) - expected).sum(axis=1))
        errors.append(np.sqrt(np.maximum((tally.node_cells * below * (1 - below)).sum(axis=(0, 2)), 0)))
    gap, error = np.abs(gaps) / tally.cells.sum(), np.array(errors) / tally.cells.sum()
    return {"misplaced": gap.max(axis=0), "misshapen": (gap - _SURELY * error > MISPLACED).any(axis=0)}


def _cells_up_to(tally: Tally, cut: Floats) -> Floats:
    """(gene, sample): how many cells have at most that count."""
    entries = tally.histogram.tocoo()
    above = np.bincount(entries.row, entries.data * (entries.col > cut.ravel()[entries.row]), cut.size)
    return tally.cells - np.where(cut == 0, tally.detected, above.reshape(cut.shape))


def _scatter(fit: GroupFit) -> dict[str, Floats]:
    """For log mu and log delta, each sample's median distance from the model, over that of the median sample.

    With y a sample's own estimate, s its sd, and m and v the posterior mean and variance of what it estimates, the
    distance is |y - m| / sqrt(s^2 - v): the error in predicting y from the other samples, in sds of that error. The
    scales are the prior's, since a gene's own would stretch to take in an odd sample.
    """
    genes = np.flatnonzero(fit.tally.totals.mean(axis=1) >= _LEAST_COUNTS)
    if len(genes) < _LEAST_GENES:
        return dict.fromkeys(["mean_scatter", "dispersion_scatter"], np.full(len(fit.design.subjects), np.nan))
    tally, priors, found, scatter = fit.tally.select(genes), fit.priors, fit.estimates, {}
    for name, own, regression in [
        ("mean", found.mean, priors.of_mean(fit.design, tally.level)),
        (
            "dispersion",
            found.dispersion,
            priors.of_dispersion(fit.design, tally.level, tally.log_mu, tally.log_diluted, tally.rough_delta),
        ),
    ]:
        y, sd = np.nan_to_num(own.own[genes].astype(float)), np.nan_to_num(own.own_sd[genes].astype(float), nan=100)
        normal = Conditional(regression, Sites(sd**-2, y / sd**2), np.zeros_like(regression.centre))
        distances = np.median(np.abs(y - normal.mean) / np.sqrt(np.maximum(sd**2 - normal.variance, 1e-12)), axis=0)
        scatter[f"{name}_scatter"] = distances / np.median(distances)
    return scatter


def _judge_shapes(table: pd.DataFrame) -> dict[str, Any]:
    drawn, calls = (table.loc[table[column], "misshapen"] for column in ("at_random", "called"))
    verdict = "fail" if drawn.mean() > MOST_MISSHAPEN or calls.mean() > MOST_MISSHAPEN else "pass"
    return {"verdict": verdict, "judged": len(drawn), "odd": drawn.sum(), "calls": len(calls), "odd_calls": calls.sum()}


def _judge_samples(table: pd.DataFrame) -> dict[str, Any]:
    """Each sample adds its squared scatter to the variance of a change, so one among many hardly matters."""
    squares = table.filter(like="scatter").max(axis=1).to_numpy() ** 2
    is_odd, judged = squares > MOST_SCATTER**2, int(np.isfinite(squares).sum())
    sums = pd.DataFrame({"odd": squares * is_odd, "all": squares}).groupby(table["group"].to_numpy()).sum()
    share = (sums["odd"] / sums["all"]).max()
    verdict = "fail" if share > MOST_ODD_SHARE else "pass" if judged else "inconclusive"
    return {"verdict": verdict, "judged": judged, "odd": int(is_odd.sum()), "odd_share": share}
