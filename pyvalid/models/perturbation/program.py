"""One gene of a perturbation model in NumPyro, in the paper's coordinates and in nearly independent ones.

The counts pin freq times the average of D, whatever the response. So the second form has that product as a site in
place of freq, and it and the other main sites are centred and scaled by moment estimates.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from numpy.typing import NDArray
from numpyro.distributions.transforms import biject_to
from scipy import special

from pyvalid.data.counts import Counts
from pyvalid.models.likelihood import rising_table
from pyvalid.models.perturbation.guess import guess
from pyvalid.models.perturbation.plain import gene_priors
from pyvalid.models.perturbation.responses import Response
from pyvalid.models.perturbation.spec import PerturbationSpec
from pyvalid.models.program import Program
from pyvalid.support.errors import InputError

_MOST_ENTRIES = 5e8
_SLICE = 2**18


class _Cells(NamedTuple):
    p: NDArray
    library: NDArray
    rising_at: NDArray


class _Gene(NamedTuple):
    counts: NDArray
    total: NDArray
    rising_weight: NDArray
    prior: dict[str, NDArray]
    centre: dict[str, NDArray]
    scale: dict[str, NDArray]
    """These two define the second form's coordinates. They affect speed, never the posterior."""


def gene_program(model: PerturbationSpec, counts: Counts) -> Program:
    (n_genes, n_cells), curve = counts.matrix.shape, model.curve
    assert model.p is not None and model.sizes is not None, "resolve the model first"
    if n_genes * n_cells > _MOST_ENTRIES:
        raise InputError(
            f"{n_genes:,} genes by {n_cells:,} cells is past the limit of {_MOST_ENTRIES:,.0f} counts. "
            "Genes are fitted independently, so split them between runs, with the same `library`."
        )
    dense = counts.matrix.astype(np.int32 if counts.matrix.max() < 2**31 else np.int64).toarray()
    parts = [
        _frame(model.select(genes), dense[genes])
        for genes in np.array_split(np.arange(n_genes), min(n_genes, -(-dense.size // _SLICE)))
    ]
    start, centre, scale = (
        {name: np.concatenate([part[name] for part in side]) for name in side[0]} for side in zip(*parts, strict=True)
    )
    rising_at, rising_weight = rising_table(counts.matrix)
    prior = {name: np.full(n_genes, value) for name, value in model.priors.items()}
    shared = (_Cells(model.p, model.sizes, rising_at),)
    own = (_Gene(dense, counts.matrix.sum(axis=1).astype(float), rising_weight.T, prior, centre, scale),)
    natural = Program(_natural(curve), shared, start, independent=own, multimodal=curve.positions)
    centred = {name: values for name, values in start.items() if name not in centre}
    centred |= {f"{name}_score": np.zeros(n_genes) for name in centre}
    return Program(_centred(curve), shared, centred, independent=own, multimodal=curve.positions, natural=natural)


def _frame(model: PerturbationSpec, counts: NDArray) -> tuple[dict[str, NDArray], ...]:
    """The estimates, and the centres and scales on the line that NumPyro maps to each prior's support."""
    start, scale = guess(model, counts.astype(float))
    assert model.p is not None
    centre = {"freq": np.log(model.rate(start, model.p)).mean(axis=1), "dispersion": np.log(start["dispersion"])}
    if model.preset:
        centre["freq"] += special.logit(start["freq"]) - np.log(start["freq"])
    if "beta" in start and model.preset:
        centre["beta"], scale["beta"] = start["beta"], scale["beta"] * (1 + start["beta"])
    elif "beta" in start:
        centre["beta"] = np.log1p(start["beta"])
    return start, centre, scale


def _deviation(curve: Response, cells: _Cells, gene: _Gene, values: dict[str, Array]) -> Array:
    deviation = curve.shape(jnp.asarray(cells.p), **{name: values[name] for name in curve.parameters})
    return jnp.maximum(deviation, gene.prior["floor"]) if "floor" in gene.prior else deviation


def _log_likelihood(cells: _Cells, gene: _Gene, deviation: Array, freq: Array, dispersion: Array) -> Array:
    """In the form of models.likelihood, so without the terms that are the same for every response."""
    counts = gene.counts.astype(float)
    spread = jnp.log1p(dispersion * freq * cells.library * deviation)
    by_cell = counts * jnp.log(deviation) - (counts + 1 / dispersion) * spread
    rising = gene.rising_weight * jnp.log1p(cells.rising_at * dispersion)
    return by_cell.sum() + rising.sum() + gene.total * jnp.log(freq)


@cache
def _natural(curve: Response) -> Callable[[_Cells, _Gene], None]:
    def model(cells: _Cells, gene: _Gene) -> None:
        values = {name: numpyro.sample(name, prior) for name, prior in gene_priors(curve, gene.prior).items()}
        deviation = _deviation(curve, cells, gene, values)
        numpyro.factor("counts", _log_likelihood(cells, gene, deviation, values["freq"], values["dispersion"]))

    return model


@cache
def _centred(curve: Response) -> Callable[[_Cells, _Gene], None]:
    def model(cells: _Cells, gene: _Gene) -> None:
        priors = gene_priors(curve, gene.prior)

        def sample(name: str, shift: Array | float = 0.0) -> Array:
            if name not in gene.centre:
                return numpyro.sample(name, priors[name])
            score = numpyro.sample(f"{name}_score", dist.Normal().mask(False))
            free, to_support = gene.centre[name] + gene.scale[name] * score + shift, biject_to(priors[name].support)
            value = numpyro.deterministic(name, to_support(free))
            numpyro.factor(f"{name}_prior", priors[name].log_prob(value) + to_support.log_abs_det_jacobian(free, value))
            return value

        deviation = _deviation(curve, cells, gene, {name: sample(name) for name in curve.parameters})
        freq = sample("freq", -jnp.log(deviation).mean())
        numpyro.factor("counts", _log_likelihood(cells, gene, deviation, freq, sample("dispersion")))

    return model
