"""The experiment that ``sbc`` and ``recovery`` simulate: a model with fixed priors, and its genes and cells."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pyvalid.data.counts import Counts
from pyvalid.data.filters import filter_as_paper
from pyvalid.engines.fitting import MODEL_OPTIONS
from pyvalid.models.basics.model import Basics
from pyvalid.models.model import Model
from pyvalid.models.simulation import TAME_REGRESSION, Simulation, blank_design, check_size, simulation_model
from pyvalid.posterior.fit import Fit, load_fit
from pyvalid.support.errors import InputError, some
from pyvalid.support.files import PathLike

_SIZES = {"genes": 100, "cells": 50, "spikes": 10, "batches": 1}


@dataclass(frozen=True, eq=False)
class Design:
    model: Model
    like: Counts
    """Only its genes, cells, batches, spike-in molecules and cell table matter, not its counts."""
    drop_empty_cells: bool = False

    @classmethod
    def from_options(
        cls,
        model: Model | None,
        like: Counts | Fit | PathLike | None,
        drop_empty_cells: bool,
        seed: int,
        options: Mapping[str, Any],
    ) -> Self:
        """``options`` are those of ``simulate``. Priors that need data take them from ``like``, once and for all."""
        if unknown := options.keys() - {*_SIZES, *MODEL_OPTIONS}:
            raise InputError(f"There is no option called {some(sorted(unknown))}.")
        sizes = {name: options[name] for name in _SIZES if name in options}
        chosen = {name: options[name] for name in MODEL_OPTIONS if name in options}
        if model is not None and chosen:
            raise InputError(f"Give either a model or the options {', '.join(chosen)}, not both.")
        if like is None:
            spikes = _SIZES["spikes"] if model is None or (isinstance(model, Basics) and model.spikes) else 0
            sizes = _SIZES | {"spikes": spikes} | sizes
            basics = simulation_model(spikes=sizes["spikes"] > 0, **chosen)
            model, like = model or basics, blank_design(basics, np.random.default_rng(seed), **sizes)
        elif sizes:
            raise InputError(f"--like sets the size of the data, so leave out --{next(iter(sizes))}.")
        elif isinstance(like, Counts):
            model = model or simulation_model(spikes=like.has_spikes, **chosen)
        else:
            if fixed := sorted(chosen.keys() - {"priors"}):
                raise InputError(f"--like takes the model from the fit, so leave out --{fixed[0]}.")
            fit = load_fit(like)
            model, like = model or _imitation(fit, chosen.get("priors", {})), fit.counts
        check_size(*like.matrix.shape)
        model = model.resolve(like)
        if drop_empty_cells and any(isinstance(prior, list) for prior in model.describe().get("priors", {}).values()):
            raise InputError("--drop-empty-cells cannot go with --like, or with a prior for each gene or cell.")
        return cls(model, like, drop_empty_cells)

    def draw(self, rng: np.random.Generator) -> Simulation:
        whole = Simulation.draw(self.model, self.like, rng)
        if not self.drop_empty_cells:
            return whole
        kept = filter_as_paper(whole.counts).counts
        if not len(kept.genes) or len(kept.cells) < 2:
            raise InputError("The preprocessing left no gene, or fewer than two cells.")
        truth = {name: value[self._positions(name, kept, value.shape)] for name, value in whole.truth.items()}
        return replace(whole, counts=kept, truth=truth)

    def spread(self, name: str, values: NDArray, kept: Counts, fill: float) -> NDArray:
        """A block's values for the genes and cells of ``kept``, flat and in their places in the whole design."""
        dims = self.model.parameters[name].dims
        shape = [len(self.like.coords.get(dim, range(size))) for dim, size in zip(dims, values.shape, strict=True)]
        whole = np.full(shape, fill, values.dtype)
        whole[self._positions(name, kept, values.shape)] = values
        return whole.ravel()

    def labels(self, name: str, size: int) -> list[str]:
        """Names for a flat block of the whole design."""
        dims = self.model.parameters[name].dims if name in self.model.parameters else ()
        if len(dims) == 1 and dims[0] in self.like.coords:
            return list(self.like.coords[dims[0]])
        return [name] if size == 1 else [f"{name}[{index}]" for index in range(size)]

    def identity(self) -> dict[str, Any]:
        return {
            "size": str(self.like),
            "model": self.model.describe(),
            "design": self.like.digest(),
            "drop_empty_cells": self.drop_empty_cells,
        }

    def facts(self) -> list[str]:
        priors = self.model.describe().get("priors", {})
        shown = [f"{name} = {value:.3g}" for name, value in priors.items() if isinstance(value, int | float)]
        dropped = "Genes and spike-ins with a total of 5 or less were dropped, and then empty cells."
        return [
            f"Simulated from {self.model}; {self.like}.",
            *[f"Priors: {', '.join(shown)}."] * bool(shown),
            *[dropped] * self.drop_empty_cells,
        ]

    def _positions(self, name: str, kept: Counts, shape: tuple[int, ...]) -> tuple[NDArray, ...]:
        whole = self.like.coords
        along = [
            whole[dim].get_indexer(kept.coords[dim]) if dim in whole else np.arange(size)
            for dim, size in zip(self.model.parameters[name].dims, shape, strict=True)
        ]
        return np.ix_(*along)


def _imitation(fit: Fit, priors: Mapping[str, Any]) -> Model:
    """The fit's model, with priors that make data of the same depth and expression range.

    BASiCS's own priors on the cells would not: they put the capture rate near 1, and leave many cells empty.
    """
    model = fit.model
    if not isinstance(model, Basics):
        if priors:
            raise InputError(f"--prior sets the priors of BASiCS, but this fit is of another model ({model}).")
        return model
    nu = np.median(fit.flat("nu"), axis=(0, 1))
    # CV^2(nu) = (1 + theta)(1 + 1 / a_s) - 1, shared equally between the two.
    half = max(np.sqrt(1 + nu.var() / nu.mean() ** 2) - 1, 1e-3)
    matched = {"a_s": 1 / half, "b_s": 1 / half / nu.mean(), "a_theta": 4.0, "b_theta": 4 / half}
    matched["mu_mu"] = np.log(fit.flat("mu").mean(axis=(0, 1), dtype=float)) - model.priors.s2_mu / 2 * model.spikes
    if model.spikes:
        matched["p_phi"] = 1 / max(np.median(fit.flat("phi"), axis=(0, 1)).var(), 1e-3)
    matched |= TAME_REGRESSION if model.regression else {}
    return replace(model, priors=model.priors.updated({**matched, **priors}))
