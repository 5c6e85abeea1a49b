"""Many cubic splines on one even grid, each evaluated at points of its own."""

from functools import cache

import numpy as np
from numpy.typing import NDArray


class Splines:
    """Natural cubic splines through ``values`` (..., grid point). Beyond the grid they fall in straight lines.

    One that would rise there stays level instead. They are evaluated in ``dtype``.
    """

    def __init__(self, grid: NDArray, values: NDArray, dtype: type = np.float64) -> None:
        self._step, self._pieces = float(grid[1] - grid[0]), len(grid) + 1
        self._origin = float(grid[0]) - self._step
        flat: NDArray[np.floating] = values.reshape(-1, len(grid)).astype(dtype, copy=False)
        self._coefficients = (flat @ _polynomials(len(grid)).astype(dtype)).reshape(-1, 4)
        slopes, starts = self._coefficients.T[2:].reshape(2, len(flat), self._pieces)
        slopes[:, 0], slopes[:, -1] = np.maximum(slopes[:, 0], 0), np.minimum(slopes[:, -1], 0)
        starts[:, 0] -= slopes[:, 0]
        self._first = self._pieces * np.arange(len(flat)).reshape(values.shape[:-1])

    def __call__(self, points: NDArray) -> NDArray[np.float64]:
        """The last axes of ``points`` are those of the splines."""
        place = ((points - self._origin) / self._step).astype(self._coefficients.dtype, copy=False)
        start = np.floor(place.clip(0, self._pieces - 1))
        place -= start
        piece = start.astype(np.intp)
        piece += self._first
        found = self._coefficients.take(piece, axis=0, mode="clip")  # This mode skips a slow check of the bounds.
        total = found[..., 0] * place
        for power in (1, 2):
            total += found[..., power]
            total *= place
        total += found[..., 3]
        return total


@cache
def _polynomials(size: int) -> NDArray[np.float64]:
    """The matrix that turns values at the grid points into each piece's coefficients, from the power 3 down to 0."""
    values, bends = np.eye(size), np.zeros((size, size))
    band = 4 * np.eye(size - 2) + np.eye(size - 2, k=1) + np.eye(size - 2, k=-1)
    bends[1:-1] = np.linalg.solve(band, 6 * np.diff(values, 2, axis=0))
    slopes = np.diff(values, axis=0) - (2 * bends[:-1] + bends[1:]) / 6
    last_slope, none = values[-1] - values[-2] + bends[-2] / 6, np.zeros(size)
    powers = [
        [none, np.diff(bends, axis=0) / 6, none],
        [none, bends[:-1] / 2, none],
        [slopes[0], slopes, last_slope],
        [values[0], values[:-1], values[-1]],
    ]
    return np.array([np.vstack(pieces) for pieces in powers]).T.reshape(size, -1)
