"""The BASiCS model: its simulator, its likelihood and its NumPyro programs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self, TypedDict

import numpy as np
from numpy.typing import NDArray
from scipy import special

from pyvalid.data.counts import Counts
from pyvalid.models.backend.layout import Layout
from pyvalid.models.basics.spec import BasicsSpec
from pyvalid.models.basics.trend import design_matrix, residuals
from pyvalid.models.model import Alternatives, Model, Reweighting, Values
from pyvalid.models.program import PlainProgram, Program
from pyvalid.support.errors import InputError
from pyvalid.support.options import options_of

# Simulation cannot take priors from data, and the default regression prior makes absurd data (|log delta| up to 50).
TAME_REGRESSION = {"s2_beta": 0.25, "a_sigma2": 6.0, "b_sigma2": 2.0}
_SMALLEST = 1e-300
_TERMS = {
    "mu": "a gene's mean expression",
    "delta": "its over-dispersion: variability between cells beyond counting noise",
    "epsilon": "its variability against that of genes with the same mean",
    "phi": "a cell's size, as mRNA content",
    "nu": "the share of a cell's molecules that is captured and counted, up to a scale",
    "s": "the expected value of nu",
    "theta": "a batch's technical noise",
    "beta": "the trend of delta with mu",
    "sigma2": "the scatter of the genes about that trend",
}


class Basics(BasicsSpec):
    """One variant of BASiCS with its priors. docs/methods/model.md has the equations."""

    @property
    def terms(self) -> Mapping[str, str]:
        return {name: _TERMS[name] for name in self.parameters}

    @property
    def needs_spikes(self) -> bool:
        return self.spikes

    def alternatives(self, counts: Counts) -> Alternatives:
        from pyvalid.models.basics.alternatives import usual  # It loads JAX.

        return usual(self, counts)

    def varied(self, counts: Counts, name: str, values: Sequence[float]) -> Alternatives:
        from pyvalid.models.basics.alternatives import varied

        return varied(self, counts, name, values)

    def reweighting(self, other: Model, draws: Values, counts: Counts) -> Reweighting | None:
        from pyvalid.models.basics.reweighting import reweighting  # It loads SciPy's solvers.

        return reweighting(self, other, draws, counts) if type(other) is type(self) else None

    def imitating(self, draws: Mapping[str, NDArray[np.floating]]) -> Self:
        """Match the depth and the range of expression. BASiCS's own priors on the cells would leave many empty."""
        nu = np.median(draws["nu"], axis=(0, 1))
        # CV^2(nu) = (1 + theta)(1 + 1 / a_s) - 1, shared equally between the two.
        half = max(np.sqrt(1 + nu.var() / nu.mean() ** 2) - 1, 1e-3)
        matched = {"a_s": 1 / half, "b_s": 1 / half / nu.mean(), "a_theta": 4.0, "b_theta": 4 / half}
        matched["mu_mu"] = np.log(draws["mu"].mean(axis=(0, 1), dtype=float)) - self.priors.s2_mu / 2 * self.spikes
        if self.spikes:
            matched["p_phi"] = 1 / max(np.median(draws["phi"], axis=(0, 1)).var(), 1e-3)
        return self.with_priors(matched | (TAME_REGRESSION if self.regression else {}))

    def draw_prior(self, like: Counts, rng: np.random.Generator) -> Values:
        return self.draw_prior_given({}, like, rng)

    def draw_prior_given(self, given: Values, like: Counts, rng: np.random.Generator) -> Values:
        """The given blocks must include those that they depend on, as all the genes' or all the cells' do."""
        priors, n_genes, n_cells = self.priors, len(like.genes), len(like.cells)
        assert priors.mu_mu is not None and priors.b_s is not None, "resolve the model first"
        values: dict[str, Any] = {}
        log_mu = rng.normal(priors.mu_mu, np.sqrt(priors.s2_mu), n_genes)
        if self.spikes:
            values["phi"] = n_cells * np.maximum(rng.dirichlet(np.full(n_cells, priors.p_phi)), _SMALLEST)
        else:
            # Equal variances make conditioning on the mean a shift.
            pinned = self.pinned(n_genes)
            log_mu[pinned] += priors.pinned_mean - log_mu[pinned].mean()
        if self.regression:
            sigma2 = given.get("sigma2", 1 / rng.gamma(priors.a_sigma2, 1 / priors.b_sigma2))
            beta = given.get("beta", rng.normal(0, np.sqrt(sigma2 * priors.s2_beta), priors.k))
            epsilon = np.sqrt(sigma2) * rng.standard_t(priors.eta, n_genes)
            delta = np.exp(beta @ design_matrix(log_mu, priors.locations, priors.width) + epsilon)
            values |= {"beta": beta, "sigma2": np.asarray(sigma2), "epsilon": epsilon}
        else:
            delta = np.where(
                rng.random(n_genes) < self.contamination,
                rng.gamma(priors.a_delta, 1 / priors.b_delta, n_genes),
                rng.lognormal(0, np.sqrt(priors.s2_delta), n_genes),
            )
        theta = given.get("theta", rng.gamma(priors.a_theta, 1 / priors.b_theta, len(like.batches)))
        s = rng.gamma(priors.a_s, 1 / priors.b_s, n_cells)
        nu = rng.gamma(1 / theta[like.batch_codes], s * theta[like.batch_codes])
        positive = {"mu": np.exp(log_mu), "delta": delta, "theta": theta, "s": s, "nu": nu}
        values |= {name: np.maximum(value, _SMALLEST) for name, value in positive.items()}
        return {name: given.get(name, values[name]) for name in self.parameters}

    def doubled(self, means: Values) -> tuple[str, Self]:
        if not self.spikes:  # More genes would change the constraint on the mean of log mu.
            return "cell", self
        # phi sums to the number of cells, so more cells would change its prior. Each new gene is centred on an old one.
        centres = np.full(len(means["mu"]), self.priors.mu_mu), np.log(means["mu"])
        return "gene", self.with_priors({"mu_mu": np.concatenate(centres)})

    def completed(self, draws: Mapping[str, NDArray], counts: Counts) -> Mapping[str, NDArray]:
        if not self.regression or "epsilon" in draws or not {"mu", "delta", "beta"} <= draws.keys():
            return draws
        if (size := draws["beta"].shape[-1]) != self.priors.k:
            raise InputError(f"beta has {size} coefficients, but the prior k is {self.priors.k}.")
        epsilon = residuals(draws["mu"], draws["delta"], draws["beta"], self.priors.locations, self.priors.width)
        return {**draws, "epsilon": epsilon}

    @property
    def redundant(self) -> tuple[str, ...]:
        """A family of the user's own may be opened without its code, so it keeps everything."""
        has_trend = self.regression and None not in (self.priors.c_min, self.priors.c_max)
        return ("epsilon",) if has_trend and type(self) is Basics else ()

    def predict(self, values: Values, counts: Counts) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
        kappa = values["nu"] * values["phi"] if self.spikes else values["nu"]
        return np.outer(values["mu"].astype(float), kappa), values["delta"].astype(float)[:, None]

    def draw_counts(self, values: Values, like: Counts, rng: np.random.Generator) -> Counts:
        drawn = super().draw_counts(values, like, rng)
        if not self.spikes:
            return drawn.without_spikes()
        return replace(drawn, spike_counts=rng.poisson(np.outer(like.molecules, values["nu"])))

    def log_likelihood(self, values: Values, counts: Counts) -> float:
        total = super().log_likelihood(values, counts)
        if self.spikes:
            seen, rate = counts.spike_counts, np.outer(counts.molecules, values["nu"])
            total += (special.xlogy(seen, rate) - rate - special.gammaln(seen + 1)).sum()
        return float(total)

    def program(self, counts: Counts) -> Program:
        from pyvalid.models.basics.program import fast_program  # NumPyro takes a second to import

        return fast_program(self, counts)

    def working_memory(self, counts: Counts, gradients: int) -> float:
        from pyvalid.models.basics.guess import Guess

        guess = Guess.of(self, counts)
        layout = Layout.choose(counts.matrix, guess.log_kappa, guess.kappa_sd)
        layout = layout if gradients else layout.quickened(counts.matrix)
        gridded, direct = (cells * layout.genes for cells in (layout.cells - layout.direct, layout.direct))
        if (
            gradients
        ):  # NumPy and JAX each hold the counts, and the cells that are not interpolated need room to work in.
            return 16 * gridded + 8 * (4 + 3 * gradients) * direct
        # gibbs holds the counts once as bytes or twice in single precision, and once more while it arranges them.
        return (2 if layout.digits else 12) * gridded + 12 * layout.large_genes * layout.cells + 24 * direct

    def plain_program(self, counts: Counts, genes: NDArray | None = None, cells: NDArray | None = None) -> PlainProgram:
        from pyvalid.models.basics.plain import plain_program

        return plain_program(self, counts, genes, cells)


@options_of(Basics.from_options)
class ModelOptions(TypedDict, total=False):
    regression: bool
    contamination: float
    priors: Mapping[str, Any] | None
    preset: str | None
