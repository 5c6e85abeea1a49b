"""The one result that every engine gives and every check takes."""

import json
import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

import pyvalid
from pyvalid.data.counts import Counts
from pyvalid.models.model import Model, Values, derived_blocks, with_defaults
from pyvalid.posterior import MIN_ESS, PROB
from pyvalid.posterior.convergence import Convergence
from pyvalid.support.errors import InputError, some
from pyvalid.support.files import PathLike
from pyvalid.support.options import public
from pyvalid.support.provenance import Provenance, Recorded, inherit

if TYPE_CHECKING:
    import xarray as xr  # It is imported on use, since a first sweep does not need it.
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True)
class Run:
    """How a Fit was made."""

    engine: str
    seed: int | None
    warmup: int | None
    thin: int | None
    seconds: float | None
    """Wall time of the engine. Like the three above, it is None where it is unknown."""
    versions: Mapping[str, str] = field(default_factory=lambda: library_versions())
    notes: tuple[str, ...] = ()
    """What a reader of the results must be told, one sentence each."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """JSON values that are particular to the engine. A list whose key starts with ``gene_`` has one for each gene.

    A sampler that can diverge gives the count as ``divergences``, or as ``gene_divergences`` if genes are independent.
    """


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Recorded):
    """Posterior draws, with the counts and the resolved model that they belong to."""

    draws: "xr.Dataset"
    """One variable for each of the model's parameters, on the natural scale, with dims (chain, draw, ...)."""
    model: Model
    counts: Counts
    run: Run
    convergence: Convergence
    provenance: Provenance | None = None

    @classmethod
    def from_arrays(
        cls,
        draws: Mapping[Any, Any],
        model: Model,
        counts: Counts,
        run: Run,
        *,
        min_ess: float = MIN_ESS,
        convergence: Convergence | None = None,
    ) -> Self:
        """Label an engine's draws, each (chain, draw, ...), and diagnose them unless the engine has.

        Draws that xarray has labelled are put in order by their labels.
        """
        import xarray as xr

        model = with_defaults(model)
        known = model.labels(counts)
        given = {
            name: _ordered(name, draws[name], block.dims, known)
            for name, block in model.parameters.items()
            if name in draws
        }
        draws = model.completed(given, counts)
        if absent := [name for name in model.parameters if name not in draws]:
            raise InputError(f"The engine {run.engine} gave no draws of {some(absent)}, which {model} has.")
        blocks = {name: np.asarray(draws[name]) for name in model.parameters}
        dataset = xr.Dataset({name: (("chain", "draw", *model.parameters[name].dims), blocks[name]) for name in blocks})
        if (length := dataset.sizes["draw"]) < 4:
            raise InputError(f"A fit needs at least 4 draws in each chain, but the engine {run.engine} gave {length}.")
        labels = {dim: known.get(str(dim), range(size)) for dim, size in dataset.sizes.items()}
        dataset = dataset.assign_coords({dim: np.asarray(values) for dim, values in labels.items()})
        convergence = convergence or Convergence.of(blocks, min_ess=min_ess, derived=derived_blocks(model))
        return cls(dataset, model, counts, run, convergence.with_divergences(run.details, model.parameters))

    @property
    def converged(self) -> bool:
        return self.convergence.converged

    def own_notes(self) -> tuple[str, ...]:
        return self.run.notes

    def labels(self, name: str) -> list[str]:
        """The user's name for each parameter of a block, in the order of ``flat``."""
        dims = self.model.parameters[name].dims
        if not dims:
            return [name]
        return [", ".join(each) for each in product(*(map(str, self.draws[dim].values.tolist()) for dim in dims))]

    def title(self, name: str, position: int) -> str:
        """One parameter's label, with what it is where that is not plain: "Sox2", but "batch 2"."""
        dims, label = self.model.parameters[name].dims, self.labels(name)[position]
        return label if dims in [(), ("gene",), ("cell",)] else f"{', '.join(dims)} {label}"

    def flat(self, name: str) -> NDArray[np.floating]:
        """A block's draws as (chain, draw, parameter), without a copy."""
        block = self.draws[name].values
        return block.reshape(*block.shape[:2], -1)

    def values(self, chain: int, draw: int) -> Values:
        """One draw of every parameter."""
        return {name: self.draws.variables[name].values[chain, draw] for name in self.model.parameters}

    def select(self, genes: ArrayLike | slice) -> Self:
        """The draws, diagnostics and counts of some genes, with every block that the genes share.

        Parameters
        ----------
        genes
            Names, positions, a mask or a slice. A slice copies no draws.

        Returns
        -------
        Fit
            Its draws are still those given all the counts, so it is not a fit of these genes alone.
        """
        positions = self.gene_positions(genes)
        if (model := self.model.select(positions)) is None:
            raise InputError(f"The genes of {self.model} cannot be taken apart.")

        def of_genes(blocks: Mapping[str, NDArray]) -> dict[str, NDArray]:
            return {
                name: blocks[name].take(positions, block.dims.index("gene")) if "gene" in block.dims else blocks[name]
                for name, block in self.model.parameters.items()
            }

        details = {
            key: [value[at] for at in positions] if key.startswith("gene_") and isinstance(value, list) else value
            for key, value in self.run.details.items()
        }
        if len(positions) < len(self.counts.genes) and any("gene" not in b.dims for b in model.parameters.values()):
            details.setdefault("excerpt", "gene")  # The shared blocks rest on the other genes' counts too.
        ess, rhat = of_genes(self.convergence.ess), of_genes(self.convergence.rhat)
        return type(self)(
            self.draws.isel(gene=genes if isinstance(genes, slice) else positions, missing_dims="ignore"),
            model,
            self.counts.select(genes=positions),
            replace(self.run, details=details),
            replace(self.convergence, ess=ess, rhat=rhat).with_divergences(details, model.parameters),
            self.provenance,
        )

    def gene_positions(self, genes: ArrayLike | slice) -> NDArray[np.intp]:
        """The positions of genes that are given as names, positions, a mask or a slice."""
        which = genes if isinstance(genes, slice) else np.atleast_1d(np.asarray(genes))
        if not isinstance(which, slice) and which.dtype.kind in "OU":
            names, which = which, self.counts.genes.get_indexer(which)
            if (which < 0).any():
                raise InputError(f"The fit has no gene called {some(names[which < 0].tolist())}.")
        try:
            return np.arange(len(self.counts.genes))[which]
        except IndexError as error:
            raise InputError(
                f"`genes` does not pick from the fit's {len(self.counts.genes):,} genes: {error}."
            ) from None

    def to_arviz(
        self, genes: ArrayLike | slice | None = None, *, draws: int | None = None, log_prior: bool = True, seed: int = 0
    ) -> "xr.DataTree":
        """The fit with all that ArviZ's own tools need, such as ``loo``, ``psense_summary`` and ``plot_ppc_dist``.

        Parameters
        ----------
        genes
            Names, positions or a mask. By default all, which takes 8 bytes for each count in each draw.
        draws
            Keep this many evenly spaced draws of each chain.
        log_prior
            Whether to add that group. It needs the model's NumPyro program.
        seed
            The same seed gives the same predictive draws.

        Returns
        -------
        xarray.DataTree
            The groups ``posterior`` and ``log_prior``, and the genes' ``counts`` in ``observed_data``,
            ``log_likelihood`` and ``posterior_predictive``. Priors that depend on other parameters, which
            ``psense_summary`` should not scale, are apart in ``log_conditional_prior``.
        """
        from pyvalid.posterior.arviz_groups import arviz_tree

        chosen = self.gene_positions(slice(None) if genes is None else genes)
        if dim := self.run.details.get("excerpt"):
            raise InputError(f"This fit lacks some of the {dim}s behind its draws. Call to_arviz on the whole fit.")
        return arviz_tree(self.draws, self.model, self.counts, chosen, draws, log_prior, np.random.default_rng(seed))

    def summary(self, prob: float = PROB) -> Any:
        """Medians, highest-density intervals and diagnostics: short for ``pyvalid.summary(fit)``."""
        return pyvalid.summary(self, prob=prob)

    def plot(self) -> "Figure":
        """The trace of the least converged parameter of each block."""
        return self.summary().plot()

    def save(self, path: PathLike, *, force: bool = False) -> Path:
        """Write a netCDF file that ArviZ and ``load_fit`` open.

        It holds the counts and the names of the genes and cells. Of the cell table it holds only the columns that an
        option or the model used, and those of ``keep_columns``.
        """
        from pyvalid.posterior.netcdf import Stored, write_fit

        stored = Stored(self.draws, self.model, self.counts, asdict(self.run), self.convergence, self.provenance)
        return write_fit(stored, path, force)

    def facts(self) -> list[str]:
        """What was fitted, then how, then whatever the engine had to say."""
        size = f"{self.draws.sizes['chain']} x {self.draws.sizes['draw']:,} draws"
        time = "" if self.run.seconds is None else f" in {self.run.seconds:,.1f} s"
        return [
            f"{self.model}; {self.counts}.",
            f"Engine {self.run.engine}: {size}{time}. {self.convergence}",
            *self.run.notes,
        ]

    def __repr__(self) -> str:
        return "\n".join(self.facts())


@public()
def load_fit(source: Fit | PathLike, *, model: Model | None = None) -> Fit:
    """Open a saved fit.

    Parameters
    ----------
    source
        The path of a file that ``Fit.save`` wrote. A Fit is returned as it is, so that functions can take either.
    model
        The model that was fitted, if it is your own. A file holds no code, so without it such a fit serves only what
        reads the draws, such as ``summary`` and ``crosscheck``.

    Returns
    -------
    Fit
        The draws, diagnostics, counts and model as they were saved.
    """
    fit = source if isinstance(source, Fit) else _read(source)
    if model is not None:
        fit = replace(_with_code(fit, with_defaults(model).resolve(fit.counts)), provenance=fit.provenance)
    inherit(fit)
    return fit


def _ordered(name: str, block: Any, dims: tuple[str, ...], labels: Mapping[str, Any]) -> NDArray:
    """A block as (chain, draw, *dims), in the order of the ``labels``."""
    import xarray as xr

    axes = ("chain", "draw", *dims)
    if isinstance(block, xr.DataArray):
        block = block.transpose(*axes) if set(block.dims) == set(axes) else block
        for dim in block.indexes.keys() & labels.keys():
            theirs, ours = list(map(str, block.indexes[dim])), list(map(str, labels[dim]))
            if theirs != ours and sorted(theirs) == sorted(ours) and block.indexes[dim].dtype.kind not in "iu":
                block = block.assign_coords({dim: theirs}).sel({dim: ours})
    shape = np.shape(block)
    if len(shape) != len(axes) or any(
        size != len(labels[dim]) for dim, size in zip(dims, shape[2:], strict=True) if dim in labels
    ):
        wanted = ", ".join(f"{len(labels[dim])} of {dim}" if dim in labels else dim for dim in axes)
        raise InputError(f"The draws of {name} have the shape {shape}, but they must be ({wanted}).")
    return np.asarray(block)


def _read(path: PathLike) -> Fit:
    from pyvalid.posterior.netcdf import reading_fit

    with reading_fit(path) as (draws, model, counts, run, convergence, provenance):
        run["notes"] = tuple(run["notes"])
        fit = Fit.from_arrays(draws, model, counts, Run(**run), convergence=convergence)
    version = fit.run.versions.get("pyvalid", "unknown")
    return replace(fit, provenance=provenance or Provenance(version=version, seed=fit.run.seed))


def _with_code(fit: Fit, model: Model) -> Fit:
    """The fit with ``model`` in place of its own, which must be the same as far as a file can tell."""
    saved, given = fit.model.describe(), json.loads(json.dumps(model.describe()))
    sampled = [{name for name, block in each.parameters.items() if not block.derived} for each in (fit.model, model)]
    if odd := sorted(sampled[0] ^ sampled[1]):
        raise InputError(f"The fit is not of {model}: only one of them has the parameters {some(odd)}.")
    if differing := [key for key in saved | given if key != "code" and saved.get(key) != given.get(key)]:
        raise InputError(f"The fit is of {fit.model}, and {model} differs from that in its {some(differing)}.")
    # The digest also changes with the versions of the libraries, so a difference is not proof of an edit.
    note = f"The code of {model}, or a library that it uses, has changed since the fit. The draws are of the old one."
    run = replace(fit.run, notes=fit.run.notes + (note,) * (saved.get("code") != given.get("code")))
    kept = fit.convergence if model.parameters.keys() == fit.model.parameters.keys() else None
    return Fit.from_arrays(fit.draws, model, fit.counts, run, min_ess=fit.convergence.min_ess, convergence=kept)


def library_versions() -> dict[str, str]:
    """Versions of the numerical libraries that this process has loaded."""
    names: list[str] = ["numpy", "jax", "numpyro"]
    loaded = {name: sys.modules[name].__version__ for name in names if name in sys.modules}
    return {"pyvalid": pyvalid.__version__, "python": sys.version.split()[0], **loaded}
