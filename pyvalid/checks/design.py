"""The experiment that ``sbc`` and ``recovery`` simulate: a model with fixed priors, and its genes and cells."""

import inspect
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self, TypedDict

import numpy as np
from numpy.typing import NDArray

from pyvalid.checks.repeats import Fitter, RepeatOptions
from pyvalid.data.counts import Counts
from pyvalid.data.filters import filter_as_paper
from pyvalid.engines.settings import ChainOptions, Engine, Settings
from pyvalid.models.basics.model import ModelOptions
from pyvalid.models.model import Model, with_defaults
from pyvalid.models.simulation import Simulation, blank_design, check_size, simulate, simulation_model
from pyvalid.posterior.exchange import LOG_LIKELIHOOD
from pyvalid.posterior.fit import Fit, load_fit
from pyvalid.replicates.runner import Placement
from pyvalid.support.errors import InputError
from pyvalid.support.files import PathLike
from pyvalid.support.options import options_of, take


@options_of(simulate)
class SizeOptions(TypedDict, total=False):
    genes: int
    cells: int
    spikes: int
    batches: int


SIZES = {name: inspect.signature(simulate).parameters[name].default for name in SizeOptions.__annotations__}


@dataclass(frozen=True, eq=False)
class Design:
    """A resolved model, and the genes and cells to simulate with it."""

    model: Model
    like: Counts
    """Only its genes, cells, batches, spike-in molecules and cell table matter, not its counts."""
    drop_empty_cells: bool = False

    @classmethod
    def from_options(
        cls, model: Model | None, like: Counts | Fit | PathLike | None, drop: bool, options: Mapping[str, Any]
    ) -> Self:
        """``options`` hold those of ``simulate``. Priors that need data take them from ``like``, once and for all."""
        sizes, chosen = take(options, SizeOptions), take(options, ModelOptions)
        if model is not None and chosen:
            raise InputError(f"Give either a model or the options {', '.join(chosen)}, not both.")
        model = model and with_defaults(model)
        if like is None:
            sizes = SIZES | ({} if model is None or model.needs_spikes else {"spikes": 0}) | sizes
            basics = simulation_model(spikes=sizes["spikes"] > 0, **chosen)
            rng = np.random.default_rng(Settings(**take(options, ChainOptions)).seed)
            model, like = model or basics, blank_design(basics, rng, **sizes)
        elif sizes:
            raise InputError(f"`like` sets the size of the data, so leave out `{next(iter(sizes))}`.")
        elif isinstance(like, Counts):
            model = model or simulation_model(spikes=like.has_spikes, **chosen)
        elif fixed := sorted(chosen.keys() - {"priors"}):
            raise InputError(f"`like` takes the model from the fit, so leave out `{fixed[0]}`.")
        else:
            fit = load_fit(like)
            draws = {name: fit.draws[name].values for name in fit.model.parameters}
            model, like = model or fit.model.imitating(draws), fit.counts
            model = model.with_priors(chosen["priors"]) if chosen.get("priors") else model
        check_size(*like.matrix.shape)
        model = model.resolve(like)
        if drop and any(isinstance(prior, list) for prior in model.describe().get("priors", {}).values()):
            raise InputError("`drop_empty_cells` cannot go with `like`, or with a prior for each gene or cell.")
        return cls(model, like, drop)

    @property
    def names(self) -> list[str]:
        """What is judged: each block of parameters, and the log-likelihood."""
        return [*self.model.parameters, LOG_LIKELIHOOD]

    def draw(self, rng: np.random.Generator) -> Simulation:
        """One data set with its true parameters."""
        whole = Simulation.draw(self.model, self.like, rng)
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
        return {"model": self.model.describe(), **design}

    def facts(self) -> list[str]:
        """What was simulated, in sentences."""
        priors = self.model.describe().get("priors", {})
        shown = [f"{name} = {value:.3g}" for name, value in priors.items() if isinstance(value, int | float)]
        dropped = "Genes and spike-ins with a total of 5 or less were dropped, and then empty cells."
        return [
            f"Simulated from {self.model}; {self.like}.",
            *[f"Priors: {', '.join(shown)}."] * bool(shown),
            *[dropped] * self.drop_empty_cells,
        ]

    def _positions(self, name: str, kept: Counts, shape: tuple[int, ...]) -> tuple[NDArray, ...]:
        whole, part = self.model.labels(self.like), self.model.labels(kept)
        along = zip(self.model.parameters[name].dims, shape, strict=True)
        return np.ix_(*(whole[dim].get_indexer(part[dim]) if dim in whole else np.arange(size) for dim, size in along))


def plan_experiment(
    *,
    engine: str | Engine | None = None,
    model: Model | None = None,
    like: Counts | Fit | PathLike | None = None,
    drop_empty_cells: bool = False,
    **options: Any,
) -> tuple[Design, Fitter, Placement]:
    """What to simulate, how to fit it, and where.

    Parameters
    ----------
    engine
        The sampler's name, or a function from a model, counts and settings to a Fit. By default it is the model's own.
    model
        The model to simulate and fit, in place of the BASiCS model that the options describe.
    like
        Counts whose genes and cells to use, or a fit whose size and expression range to imitate.
    drop_empty_cells
        Whether to preprocess as Li et al. (2021) do, which biases theta.
    """
    design = Design.from_options(model, like, drop_empty_cells, options)
    return design, *Fitter.from_options(engine or design.model.default_engine, options)


@options_of(plan_experiment)
class ExperimentOptions(SizeOptions, ModelOptions, RepeatOptions, total=False):
    engine: str | Engine | None
    model: Model | None
    like: Counts | Fit | PathLike | None
    drop_empty_cells: bool
