"""Another program's posterior draws, put under our names, on our scales and in our order."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from pyvalid.data.formats.delimited import existing
from pyvalid.engines.convert.axes import SAMPLE_DIMS, aligned, is_numbered
from pyvalid.engines.convert.formulas import evaluate
from pyvalid.support.errors import InputError, some

# What ArviZ, BlackJAX and Stan itself call them.
_DIVERGENCES = ("diverging", "is_divergent", "divergent__")


@dataclass(frozen=True, eq=False)
class ForeignDraws:
    """Another program's posterior draws, and the formula that gives each of our blocks from them."""

    posterior: xr.Dataset
    names: Mapping[str, str]
    divergences: int

    @classmethod
    def read(cls, source: Any, names: Mapping[str, str]) -> Self:
        """From an ArviZ file or object, a Dataset, or a mapping of arrays that are each (chain, draw, ...)."""
        if isinstance(source, str | os.PathLike):
            source = _open(source)
        stats = getattr(source, "sample_stats", {})
        diverging = next((stats[name] for name in _DIVERGENCES if name in stats), 0)
        posterior = getattr(source, "posterior", source)
        if isinstance(posterior, xr.DataTree):
            posterior = posterior.to_dataset()
        elif not isinstance(posterior, xr.Dataset):
            posterior = _labelled(posterior)
        for ours in SAMPLE_DIMS:
            if (theirs := names.get(ours, ours)) in posterior.dims:
                posterior = posterior.rename({theirs: ours} if theirs != ours else {})
            elif ours in names or ours == "draw":
                dims = some(posterior.dims, 20)
                raise InputError(f"The draws have no axis {theirs!r}, only {dims}. Map {ours} to one with `names`.")
            else:
                posterior = posterior.expand_dims("chain")
        if posterior.sizes["draw"] < 4:
            raise InputError(f"There are {posterior.sizes['draw']} draws in a chain, and a fit needs at least 4.")
        blocks = {name: formula for name, formula in names.items() if name not in SAMPLE_DIMS}
        return cls(posterior, blocks, int(np.sum(diverging)))

    @property
    def indexes(self) -> list[pd.Index]:
        """The labels along each axis that has any, as text."""
        own = [index for dim, index in self.posterior.indexes.items() if dim not in SAMPLE_DIMS]
        return [index.astype(str) for index in own if not is_numbered(index)]

    def __contains__(self, block: str) -> bool:
        return block in self.names or block in self.posterior

    def block(self, name: str, labels: Mapping[str, pd.Index | None]) -> NDArray[np.floating]:
        """A block as (chain, draw, ...), in the order of each of its dims' ``labels``. None is a numbered dim."""
        formula = self.names.get(name, name)

        def variable(key: str) -> NDArray:
            if key not in self.posterior.data_vars:
                raise InputError(
                    f"The draws have no variable {key!r}, only {some(self.posterior.data_vars, 30)}. Say which gives "
                    f'{name}, as in `names={{"{name}": "exp(log_{name})"}}`.'
                )
            return aligned(self.posterior[key], labels, self.indexes)

        values = variable(formula) if formula in self.posterior else evaluate(formula, variable)
        sizes = [values.shape[at] if each is None else len(each) for at, each in enumerate(labels.values(), 2)]
        if values.shape[2:] != tuple(sizes) or values.ndim < 2:
            raise InputError(f"{name} needs a value for each {' and '.join(labels) or 'draw'}, unlike {formula!r}.")
        return values


def _open(source: str | os.PathLike[str]) -> xr.DataTree:
    path = existing(source)
    try:
        with xr.open_datatree(path, engine="zarr" if path.is_dir() else "h5netcdf") as tree:
            if "pyvalid_format" in tree.attrs:
                raise InputError(f"{path} is a fit already. To make a chain for R, the output must end in .rds.")
            groups = {name: tree[name].to_dataset().load() for name in ("posterior", "sample_stats") if name in tree}
            return xr.DataTree.from_dict(groups or {"posterior": tree.to_dataset().load()})
    except InputError:
        raise
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"Cannot read {path} as an ArviZ file ({error}). Save one with .to_netcdf().") from error


def _labelled(arrays: Any) -> xr.Dataset:
    shapes = {np.shape(array)[:2] for array in arrays.values()} if isinstance(arrays, Mapping) else set()
    if len(shapes) != 1 or len(shapes.pop()) != 2:
        raise InputError(
            "Give a file, an ArviZ object, or a dict of arrays that all start with the axes (chain, draw)."
        )
    dims = {name: [f"{name}_dim_{axis}" for axis in range(np.ndim(array) - 2)] for name, array in arrays.items()}
    return xr.Dataset({name: ((*SAMPLE_DIMS, *dims[name]), np.asarray(array)) for name, array in arrays.items()})
