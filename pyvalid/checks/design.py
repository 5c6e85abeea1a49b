"""The experiment that ``sbc`` and ``recovery`` simulate: a model with fixed priors, and its genes and cells."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyvalid.checks.candidates import LOG_LIKELIHOOD
from pyvalid.checks.user_functions import Simulator, simulate_with
from pyvalid.data.counts import Counts
from pyvalid.data.filters import filter_as_paper
from pyvalid.models.model import Model, Parameter
from pyvalid.models.simulation import Simulation
from pyvalid.posterior.fit import Fit
from pyvalid.support.errors import InputError
from pyvalid.support.fingerprint import code_digest, function_name


@dataclass(frozen=True, eq=False)
class Design:
    """A resolved model to fit, and the genes and cells to simulate for it."""

    model: Model
    like: Counts
    """Only its genes, cells, batches, spike-in molecules and cell table matter, not its counts."""
    drop_empty_cells: bool = False
    simulator: Simulator | None = None
    """What makes the data, if the model itself does not."""
    omitted: tuple[str, ...] = ()
    """The blocks to which that simulator gives no true value."""

    @property
    def parameters(self) -> Mapping[str, Parameter]:
        """The blocks that have a true value."""
        return {name: block for name, block in self.model.parameters.items() if name not in self.omitted}

    @property
    def names(self) -> list[str]:
        """What is judged: those blocks, and the log-likelihood."""
        return [*self.parameters, LOG_LIKELIHOOD]

    def draw(self, rng: np.random.Generator, index: int = 0) -> Simulation:
        """The data set of the simulation numbered ``index``, with its true parameters."""
        if self.simulator is None:
            whole = Simulation.draw(self.model, self.like, rng)
        else:
            whole = simulate_with(self.simulator, self.model, self.like, rng)
        if not self.drop_empty_cells:
            return whole
        kept = filter_as_paper(whole.counts).counts
        if not len(kept.genes) or len(kept.cells) < 2:
            raise InputError("The preprocessing left no gene, or fewer than two cells.")
        truth = {name: value[self._positions(name, kept, value.shape)] for name, value in whole.truth.items()}
        return replace(whole, counts=kept, truth=truth)

    def spread(self, name: str, values: NDArray, fit: Fit, fill: float) -> NDArray:
        """Put a flat block's values for the genes and cells that a fit kept in their places in the whole design."""
        if not self.drop_empty_cells or name not in self.model.parameters:
            return values
        dims, shape, labels = self.model.parameters[name].dims, fit.draws[name].shape[2:], self.model.labels(self.like)
        whole = np.full(
            [len(labels.get(dim, range(size))) for dim, size in zip(dims, shape, strict=True)], fill, values.dtype
        )
        whole[self._positions(name, fit.counts, shape)] = values.reshape(shape)
        return whole.ravel()

    def labels(self, name: str, size: int) -> list[str]:
        """Names for a flat block of the whole design."""
        dims = self.model.parameters[name].dims if name in self.model.parameters else ()
        axes = [self.model.labels(self.like).get(dim, ()) for dim in dims]
        if dims and math.prod(map(len, axes)) == size:
            return [", ".join(map(str, each)) for each in product(*axes)]
        return [name] if size == 1 else [f"{name}[{index}]" for index in range(size)]

    def identity(self) -> dict[str, Any]:
        """What a checkpoint must match."""
        design = {"size": str(self.like), "design": self.like.digest(), "drop_empty_cells": self.drop_empty_cells}
        code = {"model_code": code_digest(self.model), "simulator_code": self.simulator and code_digest(self.simulator)}
        return {"model": self.model.describe(), **design, **code}

    def facts(self) -> list[str]:
        """What was simulated, in sentences."""
        priors = self.model.describe().get("priors", {})
        shown = [f"{name} = {value:.3g}" for name, value in priors.items() if isinstance(value, int | float)]
        dropped = "Genes and spike-ins with a total of 5 or less were dropped, and then empty cells."
        source = f"by {function_name(self.simulator)}, and fitted with" if self.simulator else "from"
        return [
            f"Simulated {source} {self.model}; {self.like}.",
            *[f"Priors: {', '.join(shown)}."] * bool(shown),
            *[dropped] * self.drop_empty_cells,
        ]

    def caveat(self) -> str:
        """A sentence to add to a headline, if the design limits what a verdict means."""
        return f" The simulator gives no {', '.join(self.omitted)}, so that is not tested." * bool(self.omitted)

    def _positions(self, name: str, kept: Counts, shape: tuple[int, ...]) -> tuple[NDArray, ...]:
        whole, part = self.model.labels(self.like), self.model.labels(kept)
        along = zip(self.model.parameters[name].dims, shape, strict=True)
        return np.ix_(*(whole[dim].get_indexer(part[dim]) if dim in whole else np.arange(size) for dim, size in along))
