"""Simulated studies of several subjects, made without the model's own code."""

import numpy as np
import pandas as pd

from pyvalid.data.counts import Counts


def study(
    seed=0,
    *,
    genes=120,
    cells=100,
    conditions=("A", "A", "A", "B", "B", "B"),
    subjects=None,
    mean_sd=0.15,
    dispersion_sd=0.1,
    mean_change=0.0,
    dispersion_change=0.0,
    depth=1.0,
    **columns,
):
    """Counts with a sample for each of ``conditions``. The changes are added to the (gene, sample) logs.

    ``subjects``, ``cells``, ``depth`` and any further columns have a value for each sample.
    """
    rng, size = np.random.default_rng(seed), len(conditions)
    subjects = [f"s{number}" for number in range(size)] if subjects is None else subjects
    level = rng.uniform(-1, 3, (genes, 1))
    log_mu = level + mean_sd * rng.normal(size=(genes, size)) + mean_change
    log_delta = -0.7 - 0.25 * level + 0.5 * rng.normal(size=(genes, 1))
    delta = np.exp(log_delta + dispersion_sd * rng.normal(size=(genes, size)) + dispersion_change)
    sample = np.repeat(np.arange(size), cells)
    factors = rng.lognormal(0, 0.3, len(sample)) * np.broadcast_to(depth, size)[sample]
    rates = rng.gamma(1 / delta[:, sample], (delta * np.exp(log_mu))[:, sample] * factors)
    table = pd.DataFrame({"donor": subjects, "condition": conditions, **columns}).iloc[sample]
    return Counts.from_arrays(rng.poisson(rates), cell_table=table.assign(size=factors))


def change(genes, rows, samples, by):
    """A (gene, sample) array that is ``by`` in some genes of the samples marked true."""
    return np.isin(np.arange(genes), rows)[:, None] * np.asarray(samples, float)[None, :] * by
