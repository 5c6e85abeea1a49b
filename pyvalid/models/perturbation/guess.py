"""Moment estimates of every gene's parameters, with rough posterior sds, from which the engines start."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from pyvalid.models.basics.guess import delta_information
from pyvalid.models.perturbation.spec import PerturbationSpec

_POSITIONS_TRIED = 49


def guess(model: PerturbationSpec, counts: NDArray) -> tuple[dict[str, NDArray], dict[str, NDArray]]:
    """For dense (gene, cell) counts: the estimates, and sds of log(freq D), log(1 + beta) and log dispersion."""
    curve, p, sizes = model.curve, model.p, model.sizes
    assert p is not None and sizes is not None, "resolve the model first"
    share = (counts.sum(axis=1) + 0.5) / sizes.sum()
    flat = share[:, None] * sizes
    weight = flat / (1 + _dispersion(counts, flat)[:, None] * flat)
    information, weighted = weight.sum(axis=1), weight * counts / flat
    average = (weighted.sum(axis=1) + 0.5) / (information + 0.5)
    values, sds = {"freq": share * average}, {"freq": (information + 1) ** -0.5}

    if curve.parameters:
        # The likelihood has many peaks in a position, so every place is scored by a weighted regression.
        tried = {name: np.zeros(_POSITIONS_TRIED if curve.positions else 1) for name in curve.parameters}
        for order, name in enumerate(curve.positions):
            tried[name] = (np.arange(_POSITIONS_TRIED) * 8**order % _POSITIONS_TRIED + 0.5) / _POSITIONS_TRIED
        tried["beta"] += 1
        effect = curve.shape(p, **{name: value[:, None] for name, value in tried.items()}).T - 1
        centre = weight @ effect / information[:, None]
        spread = weight @ effect**2 - information[:, None] * centre**2 + 1
        score = (weighted @ effect - weighted.sum(axis=1)[:, None] * centre) / average[:, None]
        best = np.arange(len(counts)), (score**2 / spread - np.log(spread)).argmax(axis=1)
        slope = score[best] / spread[best]
        before, after = (np.maximum(1 + slope * (end - centre[best]), 0.1) for end in (0, 1))
        values |= {name: value[best[1]] for name, value in tried.items()}
        values |= {"beta": np.maximum(after / before - 1, -0.85), "freq": values["freq"] * before}
        sds["beta"] = spread[best] ** -0.5

    mean = model.rate(values, p) * sizes
    moment = _dispersion(counts, mean)
    precision, prior = delta_information(moment, mean.mean(axis=1), len(p)), model.priors["dispersion_sd"] ** -2.0
    shrunk = (precision * np.log(moment) + prior * np.log(model.priors["dispersion_median"])) / (precision + prior)
    if model.preset:
        values["freq"] = np.minimum(values["freq"], special.expit(5))
    return values | {"dispersion": np.exp(shrunk)}, sds | {"dispersion": (precision + prior) ** -0.5}


def _dispersion(counts: NDArray, mean: NDArray) -> NDArray:
    weight = (1 + mean / 2) ** -2
    return np.clip((weight * ((counts - mean) ** 2 - counts)).sum(axis=1) / (weight * mean**2).sum(axis=1), 0.01, 30)
