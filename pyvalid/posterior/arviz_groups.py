"""The groups that ArviZ's own tools look for beside the posterior."""

from collections.abc import Callable, Mapping
from functools import partial
from numbers import Integral
from typing import Any

import jax
import numpy as np
import xarray as xr
from numpy.typing import NDArray
from numpyro import handlers, validation_enabled
from numpyro.ops.provenance import eval_provenance

from pyvalid.data.counts import Counts
from pyvalid.models.backend import jax_setup  # noqa: F401
from pyvalid.models.backend.tracing import exclusive
from pyvalid.models.model import Model
from pyvalid.models.program import PlainProgram
from pyvalid.posterior.netcdf import without_slashes
from pyvalid.support.errors import InputError
from pyvalid.support.memory import require_memory

# One for the log-likelihood and one for the predicted count, each in 32 bits.
_BYTES_AN_ENTRY = 8


def arviz_tree(
    draws: xr.Dataset,
    model: Model,
    counts: Counts,
    genes: NDArray[np.intp],
    length: int | None,
    log_prior: bool,
    rng: np.random.Generator,
) -> xr.DataTree:
    """Every group, for the genes at these positions and ``length`` evenly spaced draws of each chain."""
    if length is not None:
        if not (isinstance(length, Integral) and 1 <= length <= draws.sizes["draw"]):
            raise InputError(f"`draws` must be a whole number from 1 to {draws.sizes['draw']:,}, not {length!r}.")
        draws = draws.isel(draw=np.arange(length) * draws.sizes["draw"] // length)
    total, observed = draws.sizes["chain"] * draws.sizes["draw"], counts.select(genes=genes)
    require_memory(
        _BYTES_AN_ENTRY * total * len(genes) * len(counts.cells) + 2 * draws.nbytes,
        f"ArviZ's groups for {len(genes):,} genes in {len(counts.cells):,} cells and {total:,} draws",
        "Choose some `genes`, or fewer `draws`.",
    )
    labels = {"gene": np.asarray(observed.genes), "cell": np.asarray(observed.cells)}
    groups = {
        "posterior": draws.isel(gene=genes, missing_dims="ignore"),
        "observed_data": xr.Dataset({"counts": (("gene", "cell"), observed.matrix.toarray())}, labels),
    }
    for name, values in _by_count(draws, model, counts, genes, rng).items():
        coords = {"chain": draws["chain"], "draw": draws["draw"], **labels}
        groups[name] = xr.Dataset({"counts": (("chain", "draw", "gene", "cell"), values)}, coords)
    if log_prior:
        for name, group in _log_priors(draws, model, counts).items():
            groups[name] = group.isel(gene=genes, missing_dims="ignore")
    return xr.DataTree.from_dict({name: without_slashes(group) for name, group in groups.items()})


def _by_count(
    draws: xr.Dataset, model: Model, counts: Counts, genes: NDArray[np.intp], rng: np.random.Generator
) -> dict[str, NDArray]:
    """Each count's log mass and a prediction of it, in every draw."""
    shape = draws.sizes["chain"], draws.sizes["draw"], len(genes), len(counts.cells)
    masses, predicted = np.empty(shape, np.float32), np.empty(shape, np.int32)
    rows: Any = genes
    if (part := model.select(genes)) is not None:  # The other genes then need no work.
        draws, model, counts = draws.isel(gene=genes, missing_dims="ignore"), part, counts.select(genes=genes)
        rows = slice(None)
    blocks = {name: draws[name].values for name in model.parameters}
    for at in np.ndindex(shape[:2]):
        values = {name: block[at] for name, block in blocks.items()}
        masses[at] = model.pointwise_log_likelihood(values, counts)[rows]
        predicted[at] = np.minimum(model.draw_counts(values, counts, rng).matrix.toarray()[rows], 2**31 - 1)
    return {"log_likelihood": masses, "posterior_predictive": predicted}


def _log_priors(draws: xr.Dataset, model: Model, counts: Counts) -> dict[str, xr.Dataset]:
    """Each block's log prior density, on the scale that the plain program states it on: by entry, or else in total.

    Power-scaling should leave alone a prior that depends on other parameters, as that of nu does on s and theta
    (Kallioinen et al. 2024), and ArviZ scales all of ``log_prior``. So those go in ``log_conditional_prior``.
    """
    program = model.plain_program(counts, genes=np.arange(1), cells=np.arange(1))
    values = {name: draws[name].values.astype(float) for name in model.parameters}
    values |= {name: site.read(values[site.block]) for name, site in program.sites.items()}
    densities, read = _log_densities(program.model, program.args, values), _sites_read(program, values)
    groups: dict[str, dict[str, xr.Variable]] = {}
    for name, density in densities.items():
        block = draws[program.sites[name].block if name in program.sites else name]
        group = groups.setdefault("log_conditional_prior" if read[name] - {name} else "log_prior", {})
        if density.shape == block.shape:
            term = xr.Variable(block.dims, np.asarray(density))
        else:
            term = xr.Variable(("chain", "draw"), np.reshape(density, (*block.shape[:2], -1)).sum(axis=2))
        group[str(block.name)] = group.get(str(block.name), 0) + term  # A block may be made of several sites.
    return {name: xr.Dataset(group, draws.coords) for name, group in groups.items()}


@exclusive
def _sites_read(program: PlainProgram, values: Mapping[str, NDArray]) -> dict[str, frozenset[str]]:
    """The sample sites whose values each one's density depends on, itself among them."""
    first = {name: block[0, 0] for name, block in values.items()}
    with validation_enabled(False):
        return eval_provenance(lambda **draw: _of_draw(program.model, program.args, draw), **first)


@partial(jax.jit, static_argnums=0)
@exclusive
def _log_densities(program: Callable[..., None], args: tuple[Any, ...], values: Mapping[str, Any]) -> dict[str, Any]:
    with validation_enabled(False):  # Draws in single precision meet a constraint only roughly.
        return jax.lax.map(partial(jax.lax.map, partial(_of_draw, program, args)), values)


def _of_draw(program: Callable[..., None], args: tuple[Any, ...], values: Mapping[str, Any]) -> dict[str, Any]:
    def value_of(site: Mapping[str, Any]) -> Any:
        if site["type"] != "sample" or site["is_observed"]:
            return None
        if site["name"] not in values:
            raise InputError(f"The site {site['name']!r} is not among the draws. Give `log_prior=False`.")
        return values[site["name"]]

    trace = handlers.trace(handlers.substitute(program, substitute_fn=value_of)).get_trace(*args)
    sampled = {name: site for name, site in trace.items() if site["type"] == "sample" and not site["is_observed"]}
    return {name: site["fn"].log_prob(site["value"]) for name, site in sampled.items()}
