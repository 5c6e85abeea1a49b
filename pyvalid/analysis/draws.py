"""Reading the draws of a BASiCS fit. Genes' draws are stored as float32, and are widened a slice at a time."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import loky
import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyvalid.models.basics.model import Basics
from pyvalid.posterior.fit import Fit, load_fit
from pyvalid.support.errors import InputError
from pyvalid.support.files import PathLike

_SLICE = 2**18
_PIECES_FOR_A_THREAD = 8


def load_basics(source: Fit | PathLike) -> Fit:
    """Open a Fit, and refuse one of another model."""
    fit = load_fit(source)
    if not isinstance(fit.model, Basics):
        raise InputError(f"This analysis needs a fit of BASiCS, but the fit is of {fit.model}. Use `pyvalid fit`.")
    return fit


def pooled(fit: Fit, name: str) -> NDArray[np.floating]:
    """A block as (draw, parameter), chain after chain, as it is stored."""
    block = fit.draws.variables[name].values
    return block.reshape(block.shape[0] * block.shape[1], -1)


def rows(fit: Fit, name: str, which: slice | NDArray[np.intp], dtype: type | None = float) -> NDArray:
    """Some parameters of a block as (parameter, draw). A ``dtype`` of None leaves them as they are stored."""
    block = pooled(fit, name)
    if isinstance(which, slice):  # turning a compact copy is twice as quick as turning them where they lie
        return np.ascontiguousarray(block[:, which].copy().T, dtype=dtype)
    if np.ptp(which) < 2 * len(which):  # and neighbours are quicker to read whole than to pick out
        return rows(fit, name, slice(which.min(), which.max() + 1), dtype)[which - which.min()]
    return np.ascontiguousarray(block.take(which, axis=1).T, dtype=dtype)


def in_pieces(function: Callable[[slice], ArrayLike], size: int, width: int) -> NDArray:
    """``function`` of ranges of ``size`` rows, joined along its results' last axis.

    A range's rows, of ``width`` values each, stay in the processor's cache. Many ranges are shared among the cores.
    """
    step = max(1, _SLICE // width)
    pieces = [slice(start, start + step) for start in range(0, size, step)]
    with ThreadPoolExecutor(min(loky.cpu_count(), 1 + len(pieces) // _PIECES_FOR_A_THREAD)) as pool:
        return np.concatenate(list(pool.map(function, pieces)), axis=-1)


def median(values: NDArray[np.floating]) -> NDArray[np.float64]:
    """The median along the last axis, or NaN where a value is. ``np.median`` takes ten times as long."""
    size = values.shape[-1]
    parted = np.partition(values, size // 2, axis=-1)
    middle = (parted[..., : (size + 1) // 2].max(axis=-1).astype(float) + parted[..., size // 2]) / 2
    return np.where(np.isnan(parted[..., size // 2 :].max(axis=-1)), np.nan, middle)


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
