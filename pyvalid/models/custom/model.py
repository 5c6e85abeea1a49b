"""A user's own NumPyro model, dressed as a Model so that the engines and checks can take it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
from numpy.typing import NDArray
from numpyro import handlers
from scipy import sparse

from pyvalid.data.counts import Counts
from pyvalid.models import jax_setup  # noqa: F401
from pyvalid.models.model import Model, Parameter, Values
from pyvalid.models.program import Program
from pyvalid.support.errors import InputError
from pyvalid.support.fingerprint import code_digest, function_name

_OBSERVED = ("counts", "spike_counts")

type Data = dict[str, Any]


@dataclass(frozen=True, eq=False)
class NumPyroModel(Model):
    """``function(data)`` is a NumPyro model with a site ``"counts"`` that observes ``data["counts"]`` (gene, cell).

    ``data`` also holds each cell's ``batch`` number, the ``molecules`` and ``spike_counts`` (which a site of that
    name may observe), and every numeric column of the cell table. The parameters are the other sample sites. Plates
    called ``gene``, ``cell`` and ``batch`` give them their labels. The priors must not depend on the counts.
    """

    function: Callable[[Data], None]
    blocks: Mapping[str, Parameter] = field(default_factory=dict)
    """The parameters, which ``resolve`` finds."""

    @property
    def parameters(self) -> Mapping[str, Parameter]:
        return self.blocks

    @property
    def user_functions(self) -> tuple[Callable[..., Any], ...]:
        return (self.function,)

    def __str__(self) -> str:
        return f"the NumPyro model {function_name(self.function)}"

    def covariates(self, counts: Counts) -> pd.DataFrame:
        return counts.cell_table.select_dtypes("number")

    def describe(self) -> dict[str, Any]:
        return {"family": str(self), "code": code_digest(self.function)}

    def resolve(self, counts: Counts) -> Self:
        if self.parameters:
            return self
        found: dict[str, Parameter] = {}

        def look(data: Data) -> None:
            sites = _sites(self.function, data, {}, 0)
            if "counts" not in sites or not sites["counts"]["is_observed"]:
                raise InputError(f'In {self}, add a site numpyro.sample("counts", ..., obs=data["counts"]).')
            for name, site in sites.items():
                if not site["is_observed"]:
                    found[name] = _parameter(name, site, counts)
                elif name not in _OBSERVED:
                    raise InputError(f"In {self} the site {name!r} is observed. Only {' and '.join(_OBSERVED)} may be.")

        jax.eval_shape(look, _data(counts))
        if not found:
            raise InputError(f"There are no parameters in {self}.")
        return replace(self, blocks=found)

    def draw_prior(self, like: Counts, rng: np.random.Generator) -> Values:
        drawn = _draw_prior(self.function, _data(like), rng.integers(2**31))
        return {name: np.asarray(drawn[name]) for name in self.parameters}

    def draw_counts(self, values: Values, like: Counts, rng: np.random.Generator) -> Counts:
        drawn = _draw_counts(self.function, _data(like), dict(values), rng.integers(2**31))
        matrix = sparse.csr_array(np.asarray(drawn["counts"], dtype=np.int64))
        return replace(like, matrix=matrix, spike_counts=np.asarray(drawn.get("spike_counts", like.spike_counts)))

    def pointwise_log_likelihood(self, values: Values, counts: Counts) -> NDArray[np.floating]:
        masses = np.asarray(_log_masses(self.function, _data(counts), dict(values))["counts"])
        if masses.shape != counts.matrix.shape:
            raise InputError(f"In {self} the counts have a joint distribution, so no count has a mass of its own.")
        return masses

    def log_likelihood(self, values: Values, counts: Counts) -> float:
        return float(sum(np.sum(each) for each in _log_masses(self.function, _data(counts), dict(values)).values()))

    def program(self, counts: Counts) -> Program:
        return Program(self.function, (_data(counts),))


def _data(counts: Counts) -> Data:
    columns = {str(name): column.to_numpy() for name, column in counts.cell_table.select_dtypes("number").items()}
    spikes = {"molecules": counts.molecules.to_numpy(), "spike_counts": counts.spike_counts}
    return columns | spikes | {"counts": counts.matrix.toarray(), "batch": counts.batch_codes}


def _sites(function: Callable[[Data], None], data: Data, values: Values, seed: Any) -> dict[str, Any]:
    trace = handlers.trace(handlers.substitute(handlers.seed(function, jax.random.key(seed)), dict(values)))
    return {name: site for name, site in trace.get_trace(data).items() if site["type"] == "sample"}


def _parameter(name: str, site: Mapping[str, Any], counts: Counts) -> Parameter:
    support, shape = site["fn"].support, jnp.shape(site["value"])
    if support.is_discrete:
        raise InputError(f"The parameter {name!r} is discrete, which NUTS cannot sample. Sum it out of the model.")
    plates = {len(shape) - site["fn"].event_dim + frame.dim: frame.name for frame in site["cond_indep_stack"]}
    dims = tuple(plates.get(axis, f"{name}_axis_{axis}") for axis in range(len(shape)))
    for dim, size in zip(dims, shape, strict=True):
        if dim in counts.coords and size != len(counts.coords[dim]):
            raise InputError(f"The plate {dim!r} has size {size}, but the data's is {len(counts.coords[dim])}.")
    support = getattr(support, "base_constraint", support)
    return Parameter(dims, support is dist.constraints.positive)


@partial(jax.jit, static_argnums=0)
def _draw_prior(function: Callable[[Data], None], data: Data, seed: int) -> dict[str, Any]:
    return {name: site["value"] for name, site in _sites(function, data, {}, seed).items() if not site["is_observed"]}


@partial(jax.jit, static_argnums=0)
def _draw_counts(function: Callable[[Data], None], data: Data, values: Values, seed: int) -> dict[str, Any]:
    sites, keys = _sites(function, data, values, 0), jax.random.split(jax.random.key(seed), len(_OBSERVED))
    return {
        name: sites[name]["fn"].expand(data[name].shape[: 2 - sites[name]["fn"].event_dim]).sample(key)
        for name, key in zip(_OBSERVED, keys, strict=True)
        if name in sites
    }


@partial(jax.jit, static_argnums=0)
def _log_masses(function: Callable[[Data], None], data: Data, values: Values) -> Any:
    sites = _sites(function, data, values, 0)
    return {name: sites[name]["fn"].log_prob(data[name]) for name in _OBSERVED if name in sites}
