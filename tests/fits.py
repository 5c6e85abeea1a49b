"""Fits with known draws, for testing what reads them."""

import numpy as np
from scipy.signal import lfilter

from pyvalid.posterior.fit import Fit, Run


def made_up_fit(simulation, seed, *, chains=4, draws=500, rho=0.0, common=0.0, engine="made-up", change=None):
    """Autoregressive draws about the truth, with sd 0.2 on the log scale and a share ``common`` of variance shared.

    ``change(name, z)`` may alter a block's standard normal scores.
    """
    rng, arrays = np.random.default_rng(seed), {}

    def series(*shape):
        return lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=(chains, draws + 50, *shape)), axis=1)[:, 50:]

    for name, block in simulation.model.parameters.items():
        truth = simulation.truth[name]
        z = np.sqrt(1 - common) * series(*truth.shape) + np.sqrt(common) * series(*[1] * truth.ndim)
        z = change(name, z) if change else z
        arrays[name] = truth * np.exp(0.2 * z) if block.positive else truth + 0.2 * z
    run = Run(engine=engine, seed=seed, warmup=0, thin=1, seconds=1.0)
    return Fit.from_arrays(arrays, simulation.model, simulation.counts, run)
