"""What engines and checks may ask of a model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from pyvalid.data.counts import Counts

type Values = Mapping[str, NDArray[np.floating]]
"""One value of every parameter, by name, on the natural scale."""

GENE_LOG_DENSITY = "gene_log_density"
"""The deterministic site of a Program that holds each gene's terms of the log posterior."""


class Parameter(NamedTuple):
    """A block of parameters. Positive ones are compared and summarised on the log scale."""

    dims: tuple[str, ...]
    positive: bool


@dataclass(frozen=True)
class Program:
    """A NumPyro model of one data set, for gradient-based engines."""

    model: Callable[..., None]
    """Called with ``args``. Every parameter of the Model is one of its sample or deterministic sites."""
    args: tuple[Any, ...]
    start: Mapping[str, NDArray[np.floating]]
    """A good value for each sample site; a site that is left out starts where NumPyro puts it."""
    groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Under ``gene`` and ``cell``, the sample sites that have one value for each."""
    independent: tuple[Any, ...] = ()
    """If genes are independent, ``model`` is of one gene and takes these after ``args``, a row of each array.

    ``start`` then has a row for each gene too.
    """
    rough: tuple[str, ...] = ()
    """Sites with a Uniform(0, 1) prior whose posterior may have several modes."""
    natural: "Program | None" = None
    """If the sites are not the model's own parameters, the same posterior in those: what a mean-field guide splits."""


class Model(Protocol):
    """A generative model of counts."""

    @property
    def parameters(self) -> Mapping[str, Parameter]:
        """The blocks that a Fit of this model holds."""

    def resolve(self, counts: Counts) -> Self:
        """Fix every prior that depends on the data. Resolving twice changes nothing."""

    def describe(self) -> dict[str, Any]:
        """Everything that defines the model, as JSON values. The key ``family`` names its class."""

    def draw_prior(self, like: Counts, rng: np.random.Generator) -> Values:
        """Draw parameters for the genes, cells and batches of ``like``. The model must be resolved."""

    def draw_counts(self, values: Values, like: Counts, rng: np.random.Generator) -> Counts:
        """Draw a data set of the same design as ``like``."""

    def predict(self, values: Values, counts: Counts) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
        """The negative binomial mean (gene, cell) and over-dispersion (gene, 1) of the genes' counts."""

    def log_likelihood(self, values: Values, counts: Counts) -> float:
        """The log mass of all the counts."""

    def program(self, counts: Counts) -> Program:
        """The resolved model in NumPyro."""
