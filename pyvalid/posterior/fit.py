"""The one result that every engine gives and every check takes."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

import pyvalid
from pyvalid.data.counts import Counts
from pyvalid.models.model import Model, Values
from pyvalid.posterior.convergence import MIN_ESS, Convergence
from pyvalid.support.files import PathLike

if TYPE_CHECKING:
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
    """JSON values that are particular to the engine."""


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """Posterior draws, with the counts and the resolved model that they belong to."""

    draws: xr.Dataset
    """One variable for each of the model's parameters, on the natural scale, with dims (chain, draw, ...)."""
    model: Model
    counts: Counts
    run: Run
    convergence: Convergence

    @classmethod
    def from_arrays(
        cls,
        draws: Mapping[str, NDArray],
        model: Model,
        counts: Counts,
        run: Run,
        *,
        min_ess: float = MIN_ESS,
        convergence: Convergence | None = None,
    ) -> Self:
        """Label an engine's draws, each (chain, draw, ...), and diagnose them unless the engine has."""
        blocks = {name: np.asarray(draws[name]) for name in model.parameters}
        dataset = xr.Dataset({name: (("chain", "draw", *model.parameters[name].dims), blocks[name]) for name in blocks})
        labels = {dim: counts.coords.get(str(dim), range(size)) for dim, size in dataset.sizes.items()}
        dataset = dataset.assign_coords({dim: np.asarray(values) for dim, values in labels.items()})
        return cls(dataset, model, counts, run, convergence or Convergence.of(blocks, min_ess=min_ess))

    @property
    def converged(self) -> bool:
        return self.convergence.converged

    def labels(self, name: str) -> list[str]:
        """The user's name for each parameter of a block, in the order of ``flat``."""
        dims = self.model.parameters[name].dims
        if not dims:
            return [name]
        axes = [self.draws[dim].values for dim in dims]
        return [", ".join(str(axis[i]) for axis, i in zip(axes, at, strict=True)) for at in np.ndindex(*map(len, axes))]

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

    def summary(self, prob: float = 0.89) -> Any:
        """Medians, highest-density intervals and diagnostics: short for ``pyvalid.summary(fit)``."""
        return pyvalid.summary(self, prob=prob)

    def plot(self) -> "Figure":
        """The trace of the least converged parameter of each block."""
        return self.summary().plot()

    def save(self, path: PathLike, *, force: bool = False) -> Path:
        """Write a netCDF file that ArviZ and ``load_fit`` open."""
        from pyvalid.posterior.netcdf import write_fit

        return write_fit(self, path, force=force)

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


def load_fit(source: Fit | PathLike) -> Fit:
    """Open a saved Fit. A Fit is returned as it is, so functions can take either."""
    from pyvalid.posterior.netcdf import read_fit

    return source if isinstance(source, Fit) else read_fit(source)


def library_versions() -> dict[str, str]:
    """Versions of the numerical libraries that this process has loaded."""
    names: list[str] = ["numpy", "jax", "numpyro"]
    loaded = {name: sys.modules[name].__version__ for name in names if name in sys.modules}
    return {"pyvalid": pyvalid.__version__, "python": sys.version.split()[0], **loaded}
