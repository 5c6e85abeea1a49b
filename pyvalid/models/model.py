"""What engines and checks may ask of a model."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cache
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.data.counts import Counts
from pyvalid.models import negative_binomial
from pyvalid.models.program import PlainProgram, Program
from pyvalid.support.errors import InputError

type Values = Mapping[str, NDArray[np.floating]]
"""One value of every parameter, by name, on the natural scale."""
type Alternatives = Mapping[str, Mapping[str, Model]]
"""Resolved models by topic ("the prior on s") and then by label. The first of each topic is its baseline."""

type Reweighting = Callable[[slice], tuple[NDArray[np.floating], Values]]
"""For a range of genes: the log importance weights (draw, gene), and the draws of each block that they apply to."""


class Parameter(NamedTuple):
    """A block of parameters. Positive ones are compared and summarised on the log scale."""

    dims: tuple[str, ...]
    positive: bool
    derived: bool = False
    """Whether it is worked out from other blocks in a way that may leave some of its entries constant."""


class Model(Protocol):
    """A generative model of counts.

    A new family subclasses this as a frozen dataclass of its priors. It must give ``parameters`` and ``draw_prior``.
    With ``predict`` it can be simulated and checked, and with ``program`` the engines ``nuts`` and ``vi`` can fit it.
    Everything else has a default.
    """

    family: ClassVar[str] = "custom"
    """The name under which its fits are saved, and under which ``register_family`` finds the class again."""
    default_engine: ClassVar[str] = "nuts"

    @property
    @abstractmethod
    def parameters(self) -> Mapping[str, Parameter]:
        """The blocks that a Fit of this model holds."""

    @property
    def terms(self) -> Mapping[str, str]:
        """Plain words for its symbols, for the glossary of a report."""
        return {}

    @property
    def needs_spikes(self) -> bool:
        """Whether the counts must have spike-ins."""
        return False

    @property
    def is_negative_binomial(self) -> bool:
        """Whether ``predict`` gives the distribution of the genes' counts."""
        return type(self).predict is not Model.predict

    def labels(self, counts: Counts) -> Mapping[str, pd.Index]:
        """The labels along each dim of its parameters. A dim that is left out is numbered."""
        return counts.coords

    def covariates(self, counts: Counts) -> pd.DataFrame:
        """The columns of the cell table that it reads, beyond any that its description holds."""
        return counts.cell_table[[]]

    def columns_read(self, counts: Counts) -> list[str]:
        """The columns of the cell table that a saved fit must keep for it."""
        return [*map(str, self.covariates(counts))]

    def describe(self) -> dict[str, Any]:
        """Everything that defines the model, as JSON values. By default its attributes are its ``priors``."""
        priors = {name: np.asarray(value).tolist() for name, value in vars(self).items()}
        return {"family": self.family, "priors": priors}

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> Self:
        """The inverse of ``describe``."""
        priors = description["priors"].items()
        return cls(**{name: np.array(value) if isinstance(value, list) else value for name, value in priors})

    def resolve(self, counts: Counts) -> Self:
        """Fix every prior that depends on the data. Resolving twice changes nothing."""
        return self

    def select(self, genes: NDArray[np.intp]) -> Self | None:
        """The model of the genes at these positions, or None if their counts cannot be predicted without the rest.

        It predicts from those genes' values and the shared ones. Resolve it on their counts before fitting it.
        """
        return None

    def with_priors(self, priors: Mapping[str, Any]) -> Self:
        """A copy with some of the ``priors`` of its description changed. Values may be text, as typed in a shell."""
        known = self.describe().get("priors", {})
        changed = {name: prior_values(name, value, known).tolist() for name, value in priors.items()}
        return self.from_description(self.describe() | {"priors": known | changed})

    def alternatives(self, counts: Counts) -> Alternatives:
        """The priors of a resolved model that are worth varying: what ``sensitivity`` tries unless it is told."""
        return {}

    def varied(self, counts: Counts, name: str, values: Sequence[float]) -> Alternatives:
        """The resolved model, and copies of it with these values of one prior."""
        return {name: {f"{name} as fitted": self} | {f"{name} {v:g}": self.with_priors({name: v}) for v in values}}

    def reweighting(self, other: "Model", draws: Values, counts: Counts) -> Reweighting | None:
        """How ``draws`` (draw, ...) of its posterior stand for that of ``other``, or None if that takes a fit."""
        return None

    def imitating(self, draws: Mapping[str, NDArray[np.floating]]) -> Self:
        """The model with priors that simulate data like those behind these draws, each (chain, draw, ...)."""
        return self

    @abstractmethod
    def draw_prior(self, like: Counts, rng: np.random.Generator) -> Values:
        """Draw parameters for the genes, cells and batches of ``like``. The model must be resolved."""

    def draw_prior_given(self, given: Values, like: Counts, rng: np.random.Generator) -> Values:
        """Draw the other blocks from their prior, with these held at the given values. Posterior SBC needs it."""
        raise InputError(f"This needs draws from a conditional prior. Give {self} the method `draw_prior_given`.")

    def doubled(self, means: Values) -> tuple[str, Self]:
        """The dim along which more data leave the model of the present data as it is, and the model of twice the data.

        ``means`` are the posterior means given the present data.
        """
        return "cell", self

    def completed(self, draws: Mapping[str, NDArray], counts: Counts) -> Mapping[str, NDArray]:
        """An engine's draws, each (chain, draw, ...), with any derived block that it left out."""
        return draws

    @property
    def redundant(self) -> tuple[str, ...]:
        """The blocks that a saved fit leaves out, if ``completed`` gives them back exactly from each draw's others."""
        return ()

    def predict(self, values: Values, counts: Counts) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
        """The negative binomial mean (gene, cell) of the genes' counts, and an over-dispersion that broadcasts to it.

        A model with another distribution overrides ``draw_counts`` and ``pointwise_log_likelihood`` instead.
        """
        raise InputError(f"This needs a negative binomial mean and over-dispersion, which {self} does not give.")

    def draw_counts(self, values: Values, like: Counts, rng: np.random.Generator) -> Counts:
        """Draw a data set of the same design as ``like``."""
        matrix = sparse.csr_array(negative_binomial.draw(*self.predict(values, like), rng))
        return replace(like, matrix=matrix, filtered_out=None)

    def pointwise_log_likelihood(self, values: Values, counts: Counts) -> NDArray[np.floating]:
        """The log mass of each of the genes' counts, as (gene, cell)."""
        return negative_binomial.log_mass(counts.matrix.toarray(), *self.predict(values, counts))

    def log_likelihood(self, values: Values, counts: Counts) -> float:
        """The log mass of all the counts, with those of the spike-ins if the model has them."""
        return float(self.pointwise_log_likelihood(values, counts).sum())

    def program(self, counts: Counts) -> Program:
        """The resolved model in NumPyro, in whatever form samples best."""
        raise InputError(f"This needs a NumPyro program, which {self} does not give. Add the method `program`.")

    def working_memory(self, counts: Counts, gradients: int) -> float:
        """Bytes that its program holds while this many gradients are taken at once. By default it is dense."""
        return 8 * (2 + 4 * gradients) * len(counts.genes) * len(counts.cells)

    def plain_program(self, counts: Counts, genes: NDArray | None = None, cells: NDArray | None = None) -> PlainProgram:
        """The resolved model in NumPyro as its equations state it.

        Given the sorted positions of some ``genes`` or ``cells``, it may observe only their counts, while every
        parameter stays whole. It must observe all of them if a block with neither dim enters the likelihood.
        """
        program = self.program(counts)
        return PlainProgram(program.model, program.args)


def derived_blocks(model: Model) -> list[str]:
    """The names of a model's derived blocks."""
    return [name for name, block in model.parameters.items() if block.derived]


def prior_values(name: str, given: Any, known: Collection[str]) -> NDArray[np.floating]:
    """What the user gave for one of the ``known`` priors, as numbers."""
    if name not in known:
        raise InputError(f"There is no prior called {name!r}. The priors are: {', '.join(known) or 'none'}.")
    try:
        return np.asarray(given, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"The prior {name} must be a number, not {given!r}.") from None


def with_defaults(model: Model) -> Model:
    """A model that follows the protocol without subclassing it, with the default of each method that it lacks."""
    if Model in type(model).__mro__:
        return model
    completed = copy(model)
    object.__setattr__(completed, "__class__", _subclass_of_model(type(model)))
    return completed


@cache
def _subclass_of_model(kind: type) -> type:
    return type(kind.__name__, (kind, Model), {"__module__": kind.__module__})
