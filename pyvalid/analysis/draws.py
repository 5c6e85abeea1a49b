"""Reading the draws of a BASiCS fit. Genes' draws are stored as float32, and are widened a slice at a time."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from pyvalid.errors import InputError
from pyvalid.files import PathLike
from pyvalid.models.basics import Basics
from pyvalid.posterior.fit import Fit, load_fit

_SLICE = 2**18


def load_basics(source: Fit | PathLike) -> Fit:
    """Open a Fit, and refuse one of another model."""
    fit = load_fit(source)
    if not isinstance(fit.model, Basics):
        raise InputError(f"This analysis needs a fit of BASiCS, but the fit is of {fit.model}. Use `pyvalid fit`.")
    return fit


def pooled(fit: Fit, name: str) -> NDArray[np.floating]:
    """A block as (draw, parameter), chain after chain, as it is stored."""
    block = fit.flat(name)
    return block.reshape(-1, block.shape[2])


def rows(fit: Fit, name: str, which: slice | NDArray[np.intp]) -> NDArray[np.float64]:
    """Some parameters of a block as (parameter, draw)."""
    return np.ascontiguousarray(pooled(fit, name)[:, which].T, dtype=float)


def pieces(size: int, width: int) -> Iterator[slice]:
    """Ranges of ``size`` rows, each of ``width`` values, that stay in the processor's cache."""
    step = max(1, _SLICE // width)
    return (slice(start, start + step) for start in range(0, size, step))


def median(values: NDArray[np.floating]) -> NDArray[np.float64]:
    """The median along the last axis, or NaN where a value is. Sorting is several times as fast as ``np.median``."""
    ordered, size = np.sort(values, axis=-1), values.shape[-1]
    middle = (ordered[..., (size - 1) // 2].astype(float) + ordered[..., size // 2]) / 2
    return np.where(np.isnan(ordered[..., -1]), np.nan, middle)


def medians(fit: Fit, name: str) -> NDArray[np.float64]:
    """The posterior median of each parameter of a block."""
    block = pooled(fit, name)
    return np.concatenate([median(np.ascontiguousarray(block[:, at].T)) for at in pieces(*block.shape[::-1])])


def cell_scale(fit: Fit, name: str) -> NDArray[np.float64]:
    """(draw, cell): ``nu`` or ``s``, times phi if the model has it."""
    block = np.asarray(pooled(fit, name), dtype=float)
    return block * pooled(fit, "phi") if "phi" in fit.draws else block


def pairing(first: Fit, second: Fit) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Which pooled draws of two fits go together, as draws of their joint posterior. The shorter repeats evenly."""
    sizes = len(pooled(first, "mu")), len(pooled(second, "mu"))
    ours, theirs = (np.arange(max(sizes)) * size // max(sizes) for size in sizes)
    return ours, theirs
