"""BASiCS's priors, and the ones that are estimated from the data."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pyvalid.data.counts import Counts
from pyvalid.models.model import prior_values
from pyvalid.support.errors import InputError

_ANY_SIGN = {"mu_mu", "c_min", "c_max", "constraint"}
_VECTORS = {"mu_mu", "p_phi"}
_LIMIT = 1e8
_LOG_LIMIT = 50.0
# The bases may span this many of their widths before the polynomial in models.trend overflows.
_MOST_WIDTHS = 60


@dataclass(frozen=True, eq=False)
class Priors:
    """Hyperparameters, named as in docs/methods/model.md. Gamma is (shape, rate) and Normal is (mean, variance).

    Those that default to None are estimated from the data by ``Basics.resolve``.
    """

    mu_mu: float | NDArray[np.floating] | None = None
    """Prior mean of log mu: one number, or one for each gene."""
    s2_mu: float = 0.5
    s2_delta: float = 0.5
    a_delta: float = 1.0
    b_delta: float = 1.0
    p_phi: float | NDArray[np.floating] = 1.0
    """Dirichlet concentration: one number, or one for each cell."""
    a_s: float = 1.0
    b_s: float | None = None
    """By default it centres s on the cells' mean capture rate. The R package's 1 leaves theta to explain the gap."""
    a_theta: float = 1.0
    b_theta: float = 1.0
    k: int = 12
    """Regression coefficients: an intercept, a slope and k - 2 radial basis functions."""
    c_min: float | None = None
    c_max: float | None = None
    """The first and last basis location, on the scale of log mu."""
    basis_width: float = 1.2
    """The bases' width over their spacing (``variance`` in R)."""
    s2_beta: float = 1.0
    """beta's prior variance over sigma2 (``V`` in R is this times the identity)."""
    eta: float = 5.0
    a_sigma2: float = 2.0
    b_sigma2: float = 2.0
    constraint: float | None = None
    """Without spike-ins, the value at which the mean of log mu is pinned."""

    def __post_init__(self) -> None:
        for name in _NAMES:
            object.__setattr__(self, name, _checked(name, getattr(self, name)))
        if self.basis_width < (narrowest := max(0.25, (self.k - 3) / _MOST_WIDTHS)):
            raise InputError(f"With k = {self.k}, the prior basis_width must be at least {narrowest:.3g}.")
        if self.c_min is not None and self.c_max is not None and self.c_min >= self.c_max:
            raise InputError(f"The prior c_min ({self.c_min:g}) must be below c_max ({self.c_max:g}).")

    def updated(self, changes: Mapping[str, Any]) -> Self:
        """A copy with some priors changed. Values may be text, as typed after ``--prior``."""
        return replace(self, **{name: _checked(name, value) for name, value in changes.items()})

    def select(self, genes: NDArray[np.intp], cells: NDArray[np.intp] | slice = slice(None)) -> Self:
        """The same priors for the genes and cells at these positions."""
        kept = {"mu_mu": genes, "p_phi": cells}
        return self.updated({name: value[kept[name]] for name in kept if np.ndim(value := getattr(self, name))})

    @property
    def locations(self) -> NDArray[np.floating]:
        """Centres of the radial basis functions (``RBFLocations`` in R)."""
        assert self.c_min is not None and self.c_max is not None, "resolve the model first"
        return np.linspace(self.c_min, self.c_max, self.k - 2)

    @property
    def pinned_mean(self) -> float:
        """``constraint``, once it is resolved."""
        assert self.constraint is not None, "resolve the model first"
        return self.constraint

    @property
    def width(self) -> float:
        """Standard deviation of each radial basis function."""
        return float(self.basis_width * (self.locations[1] - self.locations[0]))


_NAMES = [field.name for field in fields(Priors)]


def _checked(name: str, given: Any) -> Any:
    value = prior_values(name, given, _NAMES)
    if given is None:
        return None
    if value.ndim > (name in _VECTORS):
        raise InputError(f"The prior {name} must be one number, not an array of shape {value.shape}.")
    if name == "k":
        if not (4 <= value <= 100 and value == int(value)):
            raise InputError(f"The prior k must be a whole number from 4 to 100, not {given}.")
        return int(value)
    low, high = (-_LOG_LIMIT, _LOG_LIMIT) if name in _ANY_SIGN else (1 / _LIMIT, _LIMIT)
    if (outside := ~((value >= low) & (value <= high))).any():
        raise InputError(f"The prior {name} must lie between {low:g} and {high:g}, not at {value[outside][0]:g}.")
    return value if value.ndim else float(value)


class Moments(NamedTuple):
    """Moment estimates of the negative binomial, on the scale of an average cell."""

    size_factor: NDArray[np.floating]
    mean: NDArray[np.floating]
    delta: NDArray[np.floating]
    """It is unbiased, so it may be negative."""
    weight: NDArray[np.floating]


def moments(counts: Counts) -> Moments:
    """Size factors are totals with quasi-likelihood weights, so that a few large, variable genes cannot set them.

    Half a count keeps an empty gene or cell above zero.
    """
    matrix, n_cells = counts.matrix.astype(float), len(counts.cells)
    pairs = matrix.copy()
    pairs.data *= pairs.data - 1
    mean = (matrix.sum(axis=1) + 0.5) / n_cells
    weight = 1 / (1 + mean)
    for _ in range(3):
        size = weight @ matrix + 0.5 * np.median(weight)
        size /= size.mean()
        delta = pairs @ (1 / size) / (n_cells * mean**2) - 1
        weight = 1 / (1 + np.clip(delta, max(np.median(delta), 0.01), 30) * mean)
    return Moments(size, mean, delta, weight)


def capture_rates(counts: Counts) -> NDArray[np.floating]:
    """The share of the spike-in molecules that each cell counted."""
    return (counts.spike_counts.sum(axis=0) + 0.5) / counts.molecules.sum()


def starting_log_mu(counts: Counts, *, spikes: bool) -> NDArray[np.floating]:
    """Log of each gene's mean normalised count, over the median capture rate where there are spike-ins.

    A gene with no counts takes the lowest value among the others.
    """
    means = counts.matrix @ (1 / moments(counts).size_factor) / len(counts.cells)
    if not means.any():
        raise InputError("Every count is zero, so the priors cannot be estimated from the data.")
    means = np.maximum(means, means[means > 0].min())
    return np.log(means / (np.median(capture_rates(counts)) if spikes else 1.0))
