"""A Markov chain on genes' exact joint posterior, preconditioned by their approximation.

Given a gene's scales, its approximate posterior is a linear map of standard Normal noise. The chain moves the scales'
scores y and that noise n. With the Normal sites t standing in for the likelihood L, its target is exactly

    N(y) N(n) evidence_t(y) prod_s L_s(log mu_s, log delta_s) / t_s.

Noise moves by preconditioned Crank-Nicolson steps, which leave N(n) alone, so only the last product enters the
acceptance ratio. The better the approximation, the flatter that is. Given the rest, samples and subjects are
independent, so each accepts its own step. Scores move by a random walk. Genes and chains all advance together.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pyvalid.study.inference.posterior import Posterior
from pyvalid.study.inference.propagation import Propagation
from pyvalid.study.model.effects import Effect
from pyvalid.study.model.likelihood import joint_likelihood
from pyvalid.study.model.mixed import Conditional

# Each step's size is drawn afresh from these, so that nothing needs tuning. A size of 1 is an independent proposal.
_SIZES = np.array([1.0, 1.0, 0.6, 0.25])


@dataclass(frozen=True, eq=False)
class LayerDraws:
    """Arrays are (chain, draw, gene, ...)."""

    coefficients: NDArray[np.float64]
    scales: NDArray[np.float64]
    z: NDArray[np.float64]


class _Layer:
    """The state of log mu or of log delta, as (chain, gene, ...)."""

    def __init__(self, approximation: Propagation, chains: int, rng: np.random.Generator) -> None:
        self.regression, self.sites, self.width = (
            approximation.regression,
            approximation.average_sites(),
            approximation.width,
        )
        genes, samples, coefficients = self.regression.matrix.shape
        sizes = coefficients, *(effect.groups for effect in self.regression.effects), samples
        self.noise = [rng.standard_normal((chains, genes, size)) for size in sizes]
        self.place(approximation.centre + self.width * rng.standard_normal((chains, *self.width.shape)))

    def place(self, scores: NDArray) -> None:
        self.normal = Conditional(self.regression, self.sites, scores)
        self.drawn = self.normal.draw(self.noise)


def sample_exactly(
    posterior: Posterior, rng: np.random.Generator, *, chains: int, warmup: int, draws: int, thin: int = 1
) -> dict[str, LayerDraws]:
    """Draws of the layers "mean" and "dispersion"."""
    priors, level = posterior.priors, posterior.level
    mean, dispersion = _Layer(posterior.mean, chains, rng), _Layer(posterior.dispersion, chains, rng)
    assumed, departed = posterior.assumed, dispersion.regression.matrix[..., -1]
    likelihood, expected = joint_likelihood(posterior.tally, assumed), priors.expected(level, assumed)

    def log_delta() -> NDArray:
        """The dispersion's layer was set up at the ``assumed`` log mu. This follows log mu to where it is now."""
        log_mu, (coefficients, z) = mean.drawn[1], dispersion.drawn
        own = coefficients[..., -1:] * (priors.departed(level, log_mu) - departed)
        return z + priors.expected(level, log_mu) - expected + own

    def log_ratios() -> NDArray:
        sites = mean.sites.log_density(mean.drawn[1]) + dispersion.sites.log_density(dispersion.drawn[1])
        return likelihood(mean.drawn[1], log_delta()) - sites

    current, kept = log_ratios(), []
    for iteration in range(warmup + draws * thin):
        for layer in (mean, dispersion):
            current = _step_scores(layer, current, log_ratios, rng)
            for part in range(len(layer.noise)):
                current = _step_noise(layer, part, current, log_ratios, rng)
        if iteration >= warmup and (iteration - warmup) % thin == thin - 1:
            states = zip((mean, dispersion), (mean.drawn[1], log_delta()), strict=True)
            kept.append([(each.drawn[0], each.regression.scales(each.normal.scores), z) for each, z in states])
    return {
        name: LayerDraws(*(np.stack(block, axis=1) for block in zip(*states, strict=True)))
        for name, states in zip(("mean", "dispersion"), zip(*kept, strict=True), strict=True)
    }


def _step_scores(
    layer: _Layer, current: NDArray, log_ratios: Callable[[], NDArray], rng: np.random.Generator
) -> NDArray:
    before, scores = layer.normal.log_evidence, layer.normal.scores
    size = 2.5 * rng.choice(_SIZES, (*scores.shape[:2], 1)) / np.sqrt(scores.shape[-1])
    proposed = scores + size * layer.width * rng.standard_normal(scores.shape)
    layer.place(proposed)
    ratios = log_ratios()
    gain = (
        layer.normal.log_evidence
        - before
        + (scores**2 - proposed**2).sum(axis=-1) / 2
        + (ratios - current).sum(axis=-1)
    )
    accepted = (-rng.standard_exponential(gain.shape) < gain)[..., None]
    layer.place(np.where(accepted, proposed, scores))
    return np.where(accepted, ratios, current)


def _step_noise(
    layer: _Layer, part: int, current: NDArray, log_ratios: Callable[[], NDArray], rng: np.random.Generator
) -> NDArray:
    """Step the noise of the coefficients (``part`` 0) together, or that of each group or each sample apart."""
    noise, (coefficients, z), samples = layer.noise[part], layer.drawn, current.shape[-1]
    groups = [np.zeros(samples, np.intp), *(effect.group for effect in layer.regression.effects), np.arange(samples)]
    unit = Effect("", groups[part], np.ones(samples))
    size = rng.choice(_SIZES, (*noise.shape[:2], unit.groups))
    proposed = np.sqrt(1 - size**2) * noise + size * rng.standard_normal(noise.shape)
    layer.drawn = layer.normal.draw([*layer.noise[:part], proposed, *layer.noise[part + 1 :]])
    ratios = log_ratios()
    gain = unit.total(ratios - current)
    accepted = -rng.standard_exponential(gain.shape) < gain
    moved = accepted[..., unit.group]
    layer.noise[part] = np.where(accepted, proposed, noise)
    layer.drawn = (
        coefficients if part else np.where(accepted, layer.drawn[0], coefficients),
        np.where(moved, layer.drawn[1], z),
    )
    return np.where(moved, ratios, current)
