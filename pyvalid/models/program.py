"""A model of one data set in NumPyro: in the form that engines sample, and in the plain form that audits them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

GENE_LOG_DENSITY = "gene_log_density"
"""The deterministic site of a Program that holds each gene's terms of the log posterior."""


@dataclass(frozen=True)
class Program:
    """A NumPyro model of one data set, for gradient-based engines."""

    model: Callable[..., None]
    """Called with ``args``. Every parameter of the Model is one of its sample or deterministic sites."""
    args: tuple[Any, ...]
    start: Mapping[str, NDArray[np.floating]] = field(default_factory=dict)
    """A good value for each sample site; a site that is left out starts near 0 when unconstrained, as in NumPyro."""
    groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Under ``gene`` and ``cell``, the sample sites that have one value for each."""
    independent: tuple[Any, ...] = ()
    """If genes are independent, ``model`` is of one gene and takes these after ``args``, a row of each array.

    ``start`` then has a row for each gene too.
    """
    multimodal: tuple[str, ...] = ()
    """Sites with a Uniform(0, 1) prior whose posterior may have several modes."""
    natural: "Program | None" = None
    """If the sites are not the model's own parameters, the same posterior in those: what a mean-field guide splits."""
    acceptance: float = 0.85
    """The mean acceptance probability that NUTS tunes its steps to. A higher one gives shorter steps."""


class Site(NamedTuple):
    """A sample site of a plain program that is not a parameter under its own name."""

    block: str
    """The block of parameters that it stands for."""
    read: Callable[[NDArray], NDArray]
    """From the block's values to the site's, in NumPy. Leading axes, such as chain and draw, are kept."""
    positions: NDArray | None = None
    """Which entries of a one-dimensional block it holds, if not all."""


@dataclass(frozen=True)
class PlainProgram:
    """A model in NumPyro as its equations state it, sharing no short cut with any sampler."""

    model: Callable[..., None]
    """Called with ``args``. It is the same function for every data set, so that fits of one shape compile once."""
    args: tuple[Any, ...]
    """A JAX tree."""
    sites: Mapping[str, Site] = field(default_factory=dict)
