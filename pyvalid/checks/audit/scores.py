"""The scores of a fit's draws, for a sample of genes with all their cells and of cells with all their genes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import jax
import numpy as np
from numpy.typing import NDArray

from pyvalid.checks.audit import SAMPLE, density
from pyvalid.models.program import PlainProgram, Site
from pyvalid.posterior.fit import Fit
from pyvalid.support.memory import require_memory
from pyvalid.support.threads import map_threads, workers

# Counts that each draw visits by default. A gene's derivatives need the gamma function, and a cell's do not.
_ENTRIES = {"gene": 100_000, "cell": 300_000}
# Draws in one compiled call.
_CHUNK = 50
# About what is held for each score, and by each thread for each count.
_BYTES = 100


class BlockScores(NamedTuple):
    """Some parameters of one block. The arrays but the last are (chain, draw, parameter), as in density.Gradient."""

    coordinate: NDArray
    posterior: NDArray
    likelihood: NDArray
    slope: NDArray
    positions: NDArray | None
    """Their places in the flattened block. None if the block has fewer coordinates than entries."""


@dataclass(frozen=True, eq=False)
class Scores:
    """All that the audit needs of the plain program."""

    blocks: Mapping[str, BlockScores]
    """Every block that is not a function of others."""
    log_likelihood: NDArray
    """(chain, draw), of the sampled genes."""
    gaps: Mapping[str, NDArray]
    """For every parameter, how far its draws are from what the program makes of them, in posterior sds."""
    sample: Mapping[str, NDArray]
    """The positions of the genes and of the cells."""

    @classmethod
    def of(cls, fit: Fit, *, genes: int | None, cells: int | None, draws: int) -> Self:
        """Score at most so many genes, cells and draws. None chooses by the size of the data, and 0 takes all."""
        chains, length = fit.draws.sizes["chain"], fit.draws.sizes["draw"]
        kept = np.linspace(0, length - 1, min(length, max(4, draws // chains) if draws else length)).astype(int)
        sample = {"gene": _sample(fit, "gene", genes), "cell": _sample(fit, "cell", cells)}
        units = {name: _unit(block.dims) for name, block in fit.model.parameters.items()}
        _check_memory(fit, sample, units, chains * len(kept))
        # With every gene in it, the first pass has the cells' whole likelihood too.
        later = [name for name in units if units[name] == "cell" and len(sample["gene"]) < len(fit.counts.genes)]
        program = fit.model.plain_program(fit.counts, genes=sample["gene"])
        blocks, log_likelihood = _score(fit, program, kept, [name for name in units if name not in later], sample, True)
        if later:
            by_cell = fit.model.plain_program(fit.counts, cells=sample["cell"])
            found, _ = _score(fit, by_cell, kept, later, sample, False)
            # Their likelihood is not the one whose values are kept.
            blocks |= {name: each._replace(likelihood=0 * each.likelihood) for name, each in found.items()}
        return cls(
            {name: blocks[name] for name in units if name in blocks}, log_likelihood, _gaps(fit, program), sample
        )


def _unit(dims: tuple[str, ...]) -> str | None:
    return next((unit for unit in ("gene", "cell") if unit in dims), None)


def _sample(fit: Fit, unit: str, size: int | None) -> NDArray:
    """Genes or cells at even ranks of their total counts, from the least to the most. All have draws."""
    axis = ("gene", "cell").index(unit)
    totals = fit.counts.matrix.sum(axis=1 - axis)
    missing = np.zeros(len(totals), dtype=bool)
    for name, block in fit.model.parameters.items():
        if block.dims == (unit,):
            missing |= np.isnan(fit.flat(name)[0, 0])
    ranked = np.argsort(totals, kind="stable")
    if not missing.all():
        ranked = ranked[~missing[ranked]]
    if size is None:
        size = int(np.clip(_ENTRIES[unit] // fit.counts.matrix.shape[1 - axis], *SAMPLE))
    return np.sort(ranked[np.linspace(0, len(ranked) - 1, min(size or len(ranked), len(ranked))).round().astype(int)])


def _check_memory(fit: Fit, sample: Mapping[str, NDArray], units: Mapping[str, str | None], draws: int) -> None:
    shares = {unit: len(each) / len(fit.counts.coords[unit]) for unit, each in sample.items()}
    scored = sum(fit.flat(name).shape[2] * (shares[unit] if unit else 1) for name, unit in units.items())
    entries = max(shares.values()) * np.prod(fit.counts.matrix.shape)
    needed = _BYTES * (scored * draws + entries * workers())
    require_memory(needed, f"An audit of {scored:,.0f} parameters", "Take fewer `genes`, `cells` or `draws`.")


def _sites(fit: Fit, program: PlainProgram) -> dict[str, Site]:
    """Every site that a draw may have to fill. Those that prove to be deterministic are not used."""
    renamed = {site.block for site in program.sites.values()}
    return {name: Site(name, np.asarray) for name in fit.model.parameters if name not in renamed} | dict(program.sites)


def _read(fit: Fit, sites: Mapping[str, Site], chains: NDArray, draws: NDArray) -> dict[str, NDArray]:
    with np.errstate(invalid="ignore", divide="ignore"):
        return {name: site.read(_values(fit, site.block, chains, draws)) for name, site in sites.items()}


def _values(fit: Fit, name: str, chains: NDArray, draws: NDArray) -> NDArray:
    return fit.draws.variables[name].values[chains, draws].astype(float)


def _score(
    fit: Fit, program: PlainProgram, kept: NDArray, names: list[str], sample: Mapping[str, NDArray], whole: bool
) -> tuple[dict[str, BlockScores], NDArray]:
    """The blocks ``names`` at the draws ``kept`` of each chain, and with ``whole`` the log-likelihood."""
    sites, chosen, axes, positions = _sites(fit, program), {}, {}, {}
    for name, site in sites.items():
        dims, shape = fit.model.parameters[site.block].dims, fit.draws[site.block].shape[2:]
        held = np.arange(np.prod(shape, dtype=int)).reshape(shape) if site.positions is None else site.positions
        if unit := _unit(dims):
            axes[name] = dims.index(unit)
            along = sample[unit] if site.positions is None else np.flatnonzero(np.isin(held, sample[unit]))
            held = held.take(along, axis=axes[name])
        if site.block in names and held.size:
            chosen[name], positions[name] = along if unit else np.arange(0), held.ravel()

    shape, args = (fit.draws.sizes["chain"], len(kept)), jax.device_put(program.args)
    size = shape[0] * shape[1]

    def chunk(start: int) -> tuple[dict[str, density.Gradient], NDArray | None]:
        chains, at = np.unravel_index(np.arange(start, start + _CHUNK) % size, shape)
        values = _read(fit, sites, chains, kept[at])
        return jax.device_get(density.gradients(program.model, args, values, chosen, tuple(axes.items()), whole))

    parts = [chunk(0), *map_threads(chunk, range(_CHUNK, size, _CHUNK))]  # the first call compiles
    found, log_likelihood = jax.tree.map(lambda *each: np.concatenate(each)[:size].reshape(*shape, -1), *parts)
    blocks = {}
    for block in dict.fromkeys(sites[name].block for name in found):
        own = [name for name in found if sites[name].block == block]
        arrays = np.concatenate([np.broadcast_arrays(*found[name]) for name in own], axis=3)
        places = np.concatenate([positions[name] for name in own])
        if len(places) == arrays.shape[3]:
            blocks[block] = BlockScores._make([*arrays[..., places.argsort()], np.sort(places)])
        else:
            blocks[block] = BlockScores._make([*arrays, None])
    return blocks, np.squeeze(log_likelihood, 2) if whole else np.zeros(shape)


def _gaps(fit: Fit, program: PlainProgram) -> dict[str, NDArray]:
    """Root-mean-square gaps over a few draws: NaN if any draw of all is missing, and infinite outside the support."""
    shape = fit.draws.sizes["chain"], fit.draws.sizes["draw"]
    at = np.unravel_index(np.linspace(0, shape[0] * shape[1] - 1, _CHUNK).astype(int), shape)
    names = tuple(fit.model.parameters)
    made = density.rebuilt(program.model, program.args, _read(fit, _sites(fit, program), *at), names)
    stored = {name: _values(fit, name, *at).reshape(_CHUNK, -1) for name in names}
    complete = all(np.isfinite(values).all() for values in stored.values())
    gaps = {}
    for name, values in stored.items():
        with np.errstate(invalid="ignore", over="ignore"):
            # The second term keeps the rounding of a constant, or of draws that were stored as text, from counting.
            least = np.finfo(float).tiny if fit.model.parameters[name].positive else 0.1
            scale = values.std(axis=0) + 1e-4 * (np.abs(values).mean(axis=0) + least)
            gap = np.sqrt((((np.asarray(made[name]).reshape(values.shape) - values) / scale) ** 2).mean(axis=0))
        least_drawn = fit.flat(name).min(axis=(0, 1))
        impossible = (np.isnan(gap) & complete) | (fit.model.parameters[name].positive & (least_drawn < 0))
        gaps[name] = np.select([impossible, np.isnan(least_drawn)], [np.inf, np.nan], gap)
    return gaps
