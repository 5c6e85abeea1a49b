"""NUTS on single genes of a fitted study, under the priors that the study learned.

The plain program has a term for every count, which makes one gene cost more than a whole comparison. So NUTS follows
the program that reads the Tally, and ``plain_gaps`` then holds its likelihood to the plain one's at some of the draws.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree
from numpy.typing import NDArray
from numpyro.infer.hmc import HMCState, hmc
from numpyro.infer.util import ParamInfo, compute_log_probs, constrain_fn, potential_energy

from pyvalid.checks.lists.reweighting import Tilt
from pyvalid.data.counts import Counts
from pyvalid.engines.lanes import random_keys, take
from pyvalid.models.backend.jax_setup import compiler_options
from pyvalid.models.backend.tracing import exclusive
from pyvalid.study.cells.tally import Tally
from pyvalid.study.design.matrix import Design
from pyvalid.study.group import GroupFit
from pyvalid.study.inference.screens import blocks, is_screen
from pyvalid.study.joint.model import MultiSample
from pyvalid.study.joint.plain import plain_program
from pyvalid.study.joint.program import LOG_LIKELIHOOD, program
from pyvalid.study.joint.resolved import Resolved
from pyvalid.study.model.priors import Priors
from pyvalid.support.progress import Advance
from pyvalid.support.threads import map_threads

DRAWS = 600
DIVERGENT = "divergent"
_WARMUP = 150
_MOST_DOUBLINGS = 5
_ACCEPTANCES, MOST_DIVERGENT = (0.8, 0.97), 0.01
_PLAIN_DRAWS = 10

type Draws = dict[str, NDArray[np.floating]]
"""One gene's parameters, as (draw, ...). Also its ``LOG_LIKELIHOOD``, and whether each draw was ``DIVERGENT``."""


@dataclass(frozen=True, eq=False)
class Target:
    """The model whose posteriors a group holds. In a screen that is one block of levels at a time."""

    tally: Tally
    design: Design
    priors: Priors
    level: NDArray[np.float64]
    cells: NDArray[np.bool_]
    """Which of the group's cells it is of."""

    @classmethod
    def of(cls, fit: GroupFit, change: str) -> Self:
        """That of the change of this name."""
        tally, design, priors, cells = fit.tally, fit.design, fit.priors, np.ones(len(fit.members), bool)
        if is_screen(design):
            parts = blocks(design, dict(each.comparison for each in design.every_change.values()))
            block = next(part for part in parts if change in part.design.every_change)
            tally, cells = tally.select(samples=block.samples), block.samples[fit.sample]
            design, priors = block.design, block.priors(priors, design)
        return cls(tally, design, priors, fit.tally.level, cells)

    def select(self, genes: NDArray[np.intp]) -> Self:
        return replace(self, tally=self.tally.select(genes), level=self.level[genes])

    @cached_property
    def fixed(self) -> Resolved:
        return Resolved.of(self.tally, self.design, self.priors, self.level)


def sample_genes(
    genes: Sequence[Target], tilts: Sequence[Tilt | None], rng: np.random.Generator, advance: Advance
) -> list[Draws]:
    """Sample each of these, which are of one gene each, with its tilt."""
    programs = [program(gene.fixed, gene.tally) for gene in genes]
    forms = [(gene.design.matrix.shape[1], gene.design.effects) for gene in genes]
    found: dict[int, Draws] = {}
    # Groups whose designs have the same terms differ only in sizes, which padding evens out.
    for form in dict.fromkeys(forms):
        alike = [at for at, each in enumerate(forms) if each == form]
        own = [(programs[at].args, dict(programs[at].start), tilts[at] or Tilt.level(form[0])) for at in alike]
        stacked = jax.tree.map(_stacked, *own)
        arguments = [(*take(stacked, at), key) for at, key in enumerate(random_keys(rng, len(alike)))]
        chain = _chain.lower(programs[alike[0]].model, *arguments[0], _ACCEPTANCES[0]).compile(compiler_options())
        for at, draws in zip(alike, map_threads(partial(_run, chain), arguments), strict=True):
            found[at] = draws | {name: draws[name][:, : len(genes[at].tally.cells)] for name in ("mu", "delta")}
            advance(len(found), len(genes))
    return [found[at] for at in range(len(genes))]


def plain_gaps(target: Target, counts: Counts, draws: Sequence[Draws]) -> NDArray[np.float64]:
    """How far each gene's log-likelihood in the plain program, given its ``counts``, is from the one NUTS followed.

    The two differ by a constant if they give one posterior, so this is the sd of their difference over some draws.
    """
    plain = plain_program(target.fixed, counts.select(cells=target.cells), None, None)
    known, sample, factors, *rest = plain.args
    if (covariates := target.tally.covariates) is not None:
        factors = factors * np.exp(covariates.log_factors())
    some = np.linspace(0, len(draws[0][DIVERGENT]) - 1, _PLAIN_DRAWS).astype(int)
    values = {name: np.stack([each[name][some] for each in draws], axis=1) for name in draws[0]}
    sites = {name: site.read(values[site.block]) for name, site in plain.sites.items()}
    sites |= {name: values[name] for name in ("mean_coefficient", "dispersion_coefficient", "slope")}
    found = [_plain_terms(plain.model, (known, sample, factors, *rest), take(sites, at)) for at in range(len(some))]
    return np.std(np.array(found) - values[LOG_LIKELIHOOD], axis=0)


def _stacked(*arrays: Any) -> NDArray:
    """Along a new first axis, padded with zeros to the largest."""
    stack = np.zeros((len(arrays), *np.max([*map(np.shape, arrays)], axis=0).astype(int)), np.result_type(*arrays))
    for at, array in enumerate(arrays):
        stack[at, *map(slice, np.shape(array))] = array
    return stack


def _run(chain: Any, arguments: tuple[Any, ...]) -> Draws:
    """A chain that diverges is run again with shorter steps."""
    for acceptance in _ACCEPTANCES:
        draws = jax.device_get(chain(*arguments, acceptance))
        if draws[DIVERGENT].mean() <= MOST_DIVERGENT:
            break
    return draws


@partial(jax.jit, static_argnums=0)
@exclusive
def _chain(
    model: Any, args: tuple[Any, ...], start: dict[str, Array], tilt: Tilt, key: Array, acceptance: float
) -> dict[str, Array]:
    """One chain of NumPyro's NUTS. Compiling is half of the cost, and most of that is for each gradient in the code.

    So the first state is not evaluated. It is given so high an energy that the first trajectory leaves it.
    """
    position, named = ravel_pytree(start)

    def energy(at: Array) -> Array:
        sites = named(at)
        u = sites["mean_coefficient"][0] @ tilt.of_mean + sites["dispersion_coefficient"][0] @ tilt.of_dispersion
        rises = jnp.diff(tilt.heights) * jnp.clip((u - tilt.points[:-1]) / jnp.diff(tilt.points), 0, 1)
        return potential_energy(model, args, {}, sites) - rises.sum()

    initialise, step = hmc(energy)
    first = ParamInfo(position, jnp.asarray(1e300), jnp.zeros_like(position))
    state = initialise(
        first, _WARMUP, step_size=0.1, max_tree_depth=_MOST_DOUBLINGS, target_accept_prob=acceptance, rng_key=key
    )

    def iterate(state: HMCState, _: None) -> tuple[HMCState, tuple[Array, Array]]:
        state = step(state)
        return state, (state.z, state.diverging)

    positions, diverged = take(lax.scan(iterate, state, length=_WARMUP + DRAWS)[1], np.s_[_WARMUP:])
    values = jax.vmap(lambda at: constrain_fn(model, args, {}, named(at), return_deterministic=True))(positions)
    of_gene = {name: values[name][:, 0] for name in MultiSample(subject="").parameters}
    return of_gene | {LOG_LIKELIHOOD: values[LOG_LIKELIHOOD], DIVERGENT: diverged}


@partial(jax.jit, static_argnums=0)
@exclusive
def _plain_terms(model: Any, args: tuple[Any, ...], sites: dict[str, Array]) -> Array:
    """Each gene's log-likelihood."""
    terms = compute_log_probs(model, args, {}, sites, sum_log_prob=False)[0]
    return terms["counts"].sum(axis=1) + terms["strays"]
