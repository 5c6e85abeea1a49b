"""Reading the draws of a BASiCS fit. Genes' draws are stored as float32, and are widened a slice at a time."""

from collections.abc import Callable
from typing import cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyvalid.analysis.calls.efdr import LEAST_CELLS
from pyvalid.models.basics.model import Basics
from pyvalid.posterior.excerpts import excerpt_of, has_counts
from pyvalid.posterior.fit import Fit, load_fit
from pyvalid.posterior.summaries import median
from pyvalid.support.errors import InputError
from pyvalid.support.files import PathLike
from pyvalid.support.threads import map_threads, slices


def load_basics(source: Fit | PathLike) -> Fit:
    """Open a Fit, and refuse one that lacks BASiCS's parameters."""
    fit = load_fit(source)
    if not {"mu", "delta", "nu", "s", "theta"} <= fit.model.parameters.keys():
        raise InputError(f"This analysis needs a fit of BASiCS, but the fit is of {fit.model}. Use `pyvalid fit`.")
    return fit


def basics_model(fit: Fit) -> Basics:
    """The model of a fit from ``load_basics``, for its priors."""
    return cast(Basics, fit.model)


def pooled(fit: Fit, name: str) -> NDArray[np.floating]:
    """A block as (draw, parameter), chain after chain, as it is stored."""
    block = fit.draws.variables[name].values
    return block.reshape(block.shape[0] * block.shape[1], -1)


def rows(fit: Fit, name: str, which: slice | NDArray[np.intp], dtype: type | None = float) -> NDArray:
    """Some parameters of a block as (parameter, draw). A ``dtype`` of None leaves them as they are stored."""
    # Turning a compact copy is twice as quick as turning the values where they lie.
    return np.ascontiguousarray(np.ascontiguousarray(pooled(fit, name)[:, which]).T, dtype=dtype)


def in_pieces(function: Callable[[slice], ArrayLike], size: int, width: int) -> NDArray:
    """``function`` of ranges of ``size`` rows of ``width`` values, on threads, joined along its results' last axis."""
    return np.concatenate(list(map_threads(function, slices(size, width))), axis=-1)


def medians(fit: Fit, name: str) -> NDArray[np.float64]:
    """The posterior median of each parameter of a block."""
    return in_pieces(lambda which: median(rows(fit, name, which, None)), *pooled(fit, name).shape[::-1])


def cell_scale(fit: Fit, name: str, draws: slice = slice(None), cells: slice = slice(None)) -> NDArray[np.float64]:
    """(draw, cell): ``nu`` or ``s``, times phi if the model has it."""
    block = np.asarray(pooled(fit, name)[draws, cells], dtype=float)
    return block * pooled(fit, "phi")[draws, cells] if "phi" in fit.draws else block


def pairing(first: Fit, second: Fit) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Which pooled draws of two fits go together, as draws of their joint posterior. The shorter repeats evenly."""
    sizes = len(pooled(first, "mu")), len(pooled(second, "mu"))
    ours, theirs = (np.arange(max(sizes)) * size // max(sizes) for size in sizes)
    return ours, theirs


def mean_size_factors(fit: Fit) -> NDArray[np.float64]:
    """Each cell's posterior mean of phi nu, or of nu alone: its expected count of a gene for each unit of mu."""
    return in_pieces(lambda at: cell_scale(fit, "nu", cells=at).mean(axis=0), *pooled(fit, "nu").shape[::-1])


def holds_its_counts(fit: Fit) -> bool:
    """Whether the fit has all the counts behind its draws. A published chain may not."""
    return has_counts(fit) and not excerpt_of(fit)


def rarely_seen(fit: Fit) -> NDArray[np.bool_]:
    """Which genes are seen in too few cells to show how they vary. BASiCS leaves their delta missing."""
    if holds_its_counts(fit):
        return np.diff(fit.counts.matrix.indptr) < LEAST_CELLS
    return np.isnan(pooled(fit, "delta")[0])


def unmixed(fit: Fit, name: str, min_ess: float) -> NDArray[np.bool_]:
    """Which genes' chains say too little about a block. One with no ESS does."""
    if not 0 <= min_ess < np.inf:
        raise InputError(f"`min_ess` must be a number of at least 0, not {min_ess}.")
    return ~(fit.convergence.ess[name] >= min_ess)
