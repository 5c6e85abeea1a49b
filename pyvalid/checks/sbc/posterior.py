"""Posterior SBC (Säilynoja, Schmitt, Bürkner and Vehtari 2025): is an engine right near one data set?

Given observed data y, draw theta ~ p(theta | y) and new data y' ~ p(y' | theta). Then theta is also a draw from
p(theta | y, y'), so it ranks uniformly among an engine's draws given y and y' together. The posterior takes the place
of the prior, and the simulations stay where the user's data are.

The new data are as many cells again, or as many genes. That way y and y' together are an ordinary data set of the same
model, which any engine can fit. The model says which of the two leaves its prior on the observed part as it was.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.checks.design import Design
from pyvalid.checks.ess_rule import least_ess
from pyvalid.data.counts import Counts
from pyvalid.models.simulation import Simulation, check_size
from pyvalid.posterior.excerpts import require_whole
from pyvalid.posterior.fit import Fit
from pyvalid.support.errors import InputError, some
from pyvalid.support.fingerprint import code_digest

# The tests take the truths to be independent. Draws that are this many effective draws apart have a correlation of
# about exp(-4), which adds at most 4% to the variance of a mean rank.
ESS_PER_SIM = 2


@dataclass(frozen=True, eq=False, kw_only=True)
class PosteriorDesign(Design):
    """Its ``model`` and ``like`` are of the doubled data."""

    observed: Counts
    dim: str
    """What the new data are: "cell" or "gene"."""
    truths: Mapping[str, NDArray]
    """For each block, the draw of the observed data's posterior that each simulation starts from."""
    source: str
    """A digest of the fit that gave them."""
    scarce: tuple[str, ...]
    """The blocks of which that fit has too few independent draws. They cannot be judged."""
    divergences: int
    """Of that fit."""
    faults: str = ""
    """What ``audit`` finds wrong with that fit.

    The ranks test only that the engine's posterior given y and y' is the fit's updated by y'. An error that the two
    share can keep that true, so nothing may pass on truths that are known to be wrong.
    """

    @classmethod
    def from_fit(cls, fit: Fit, sims: int, ess_for: tuple[str, ...]) -> Self:
        """The fit must have enough independent draws for ``sims`` simulations, in the blocks ``ess_for`` at least."""
        require_whole(fit, "Posterior SBC")
        blocks = {name: fit.draws[name].values for name in fit.model.parameters}
        if missing := [name for name, block in blocks.items() if not np.isfinite(block).all()]:
            raise InputError(f"The fit lacks some draws of {some(missing)}, so no data can be simulated from it.")
        chains, length = fit.draws.sizes["chain"], fit.draws.sizes["draw"]
        ess = {name: min(least_ess(fit, name), chains * length) for name in blocks}
        scarce = tuple(name for name in blocks if ess[name] < ESS_PER_SIM * sims)
        if needed := [name for name in scarce if name in ess_for]:
            worst = min(needed, key=ess.__getitem__)
            raise InputError(
                f"The fit's ESS of {ess[worst]:,.0f} for {worst} is enough for {int(ess[worst] / ESS_PER_SIM):,} "
                f"simulations, not {sims:,}. Give fewer `sims`, or fit again with `min_ess={ESS_PER_SIM * sims}`."
            )
        dim, model = fit.model.doubled({name: block.mean(axis=(0, 1), dtype=float) for name, block in blocks.items()})
        check_size(*np.multiply(fit.counts.matrix.shape, (2, 1) if dim == "gene" else (1, 2)).tolist())
        chosen = np.divmod(_spaced(sims, chains * length), length)
        truths = {name: block[chosen] for name, block in blocks.items()}
        source = code_digest([block[:, :: max(1, length // 16)] for block in blocks.values()])
        like = _twice(fit.counts, dim)
        of_fit: dict[str, Any] = {"source": source, "scarce": scarce, "divergences": fit.convergence.divergences}
        design = cls(model, like, observed=fit.counts, dim=dim, truths=truths, **of_fit)
        design._check_shapes()
        design._check_independence(fit)
        return design

    def draw(self, rng: np.random.Generator, index: int = 0) -> Simulation:
        """The observed data with new data beside them, and the parameters of both."""
        truth = {name: block[index].astype(float) for name, block in self.truths.items()}
        axes = {name: block.dims.index(self.dim) for name, block in self.parameters.items() if self.dim in block.dims}
        if axes:
            shared = {name: value for name, value in truth.items() if name not in axes}
            drawn = self.model.draw_prior_given(shared, self.like, rng)
            for name, axis in axes.items():
                truth[name] = np.concatenate([truth[name], np.split(drawn[name], 2, axis)[1]], axis)
        return Simulation.of(self._with_observed(self.model.draw_counts(truth, self.like, rng)), truth, self.model)

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"posterior": self.source}

    def facts(self) -> list[str]:
        return [
            f"Posterior SBC of {self.model}; {self.observed}.",
            f"Each simulation takes its truth from the fit, and adds as many simulated {self.dim}s again.",
        ]

    def caveat(self) -> str:
        diverged = f" The fit that gave the truths had {self.divergences:,} divergences." * bool(self.divergences)
        return diverged + f" audit finds that the fit's own draws are wrong: {self.faults}." * bool(self.faults)

    def _with_observed(self, simulated: Counts) -> Counts:
        """Put the observed counts in place of the first half of the simulated ones."""
        observed, (genes, cells) = self.observed, self.observed.matrix.shape
        if self.dim == "gene":
            matrix, spikes = sparse.vstack([observed.matrix, simulated.matrix[genes:]]), observed.spike_counts
        else:
            matrix = sparse.hstack([observed.matrix, simulated.matrix[:, cells:]], format="csr")
            spikes = simulated.spike_counts.copy()
            spikes[:, :cells] = observed.spike_counts[: len(spikes)]  # A model without spike-ins drops them all.
        return replace(simulated, matrix=sparse.csr_array(matrix).sorted_indices(), spike_counts=spikes)

    def _check_shapes(self) -> None:
        """A block that grows with the data outside their plate ties the new data to the observed ones."""
        drawn = self.model.draw_prior(self.like, np.random.default_rng(0))
        for name, block in self.parameters.items():
            if self.dim not in block.dims and np.shape(drawn[name]) != self.truths[name].shape[1:]:
                raise InputError(
                    f"Posterior SBC adds {self.dim}s, which must be independent given the other parameters. But {name} "
                    f'grows with them, and is not in a plate called "{self.dim}".'
                )

    def _check_independence(self, fit: Fit) -> None:
        """The new parameters must leave the observed counts' likelihood as it was, which centring on them does not."""
        whole, (genes, cells) = self.draw(np.random.default_rng(0)), self.observed.matrix.shape
        values = {name: block[0].astype(float) for name, block in self.truths.items()}
        try:
            before = fit.model.pointwise_log_likelihood(values, self.observed)
        except InputError:  # The model gives only the total.
            return
        after = self.model.pointwise_log_likelihood(whole.truth, whole.counts)[:genes, :cells]
        if not np.allclose(before, after, rtol=1e-4, atol=1e-4):
            raise InputError(
                f"Posterior SBC adds {self.dim}s, which must be independent given the other parameters. But in "
                f"{self.model} new {self.dim}s change the likelihood of the observed ones, as centring or scaling over "
                f"the {self.dim}s does. Use sbc without `posterior`, and audit."
            )


def _twice(counts: Counts, dim: str) -> Counts:
    """Each gene or cell, and then a new one like each."""
    names = counts.coords[dim]
    both, again = names.append(names + " (new)"), np.tile(np.arange(len(names)), 2)
    if dim == "gene":
        return replace(counts, matrix=counts.matrix[again], genes=both)
    doubled = counts.select(cells=again)
    return replace(doubled, cells=both, cell_table=doubled.cell_table.set_axis(both))


def _spaced(count: int, total: int) -> NDArray[np.intp]:
    """Positions spread over ``total`` draws. Van der Corput's sequence keeps the first ones when more are asked for."""
    from scipy.stats import qmc

    return (qmc.Halton(1, scramble=False).random(count)[:, 0] * total).astype(np.intp)
