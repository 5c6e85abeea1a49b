"""A Fit on disk: a netCDF tree that ArviZ opens as it is. docs/files.md describes the format."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from pyvalid.data.counts import Counts
from pyvalid.errors import InputError
from pyvalid.files import PathLike, writing
from pyvalid.models.basics import Basics
from pyvalid.models.model import Model
from pyvalid.models.perturbation.model import Perturbation
from pyvalid.posterior.convergence import Convergence
from pyvalid.posterior.fit import Fit, Run

FORMAT_VERSION = 1

_FAMILIES: dict[str, Callable[[Mapping[str, Any]], Model]] = {
    "basics": Basics.from_description,
    "perturbation": Perturbation.from_description,
}


def write_fit(fit: Fit, path: PathLike, *, force: bool) -> Path:
    convergence = fit.convergence
    diagnostics = {
        name: (("diagnostic", *block.dims), np.stack([convergence.ess[name], convergence.rhat[name]]))
        for name, block in fit.model.parameters.items()
    }
    labels = {dim: values for dim, values in fit.draws.coords.items() if dim not in ("chain", "draw")}
    attrs = {
        "pyvalid_format": FORMAT_VERSION,
        "engine": fit.run.engine,
        "converged": int(fit.converged),
        "convergence": str(convergence),
        "min_ess": convergence.min_ess,
        "model": json.dumps(fit.model.describe()),
        "run": json.dumps(asdict(fit.run)),
    }
    groups = {
        "/": xr.Dataset(attrs=attrs),
        "posterior": fit.draws,
        "diagnostics": xr.Dataset(diagnostics, coords={"diagnostic": ["ess_bulk", "rhat"], **labels}),
        "counts": _counts_group(fit.counts),
    }
    with writing(path, force=force) as draft:
        xr.DataTree.from_dict(groups).to_netcdf(draft, engine="h5netcdf")
    return Path(path)


def read_fit(path: PathLike) -> Fit:
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}.")
    try:
        with xr.open_datatree(path, engine="h5netcdf", phony_dims="access", mask_and_scale=False) as tree:
            version = int(tree.attrs["pyvalid_format"])
            if version > FORMAT_VERSION:
                raise InputError(f"{path} has format {version}, from a newer pyvalid. Upgrade pyvalid to open it.")
            return _fit(tree.load())
    except InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError) as error:
        raise InputError(f"{path} is not a fit that pyvalid wrote, or it is damaged ({error}).") from error


def _fit(tree: xr.DataTree) -> Fit:
    description, run = json.loads(tree.attrs["model"]), json.loads(tree.attrs["run"])
    if description["family"] not in _FAMILIES:
        raise InputError(f"This fit is of a custom model ({description['family']}). Open its draws with ArviZ.")
    model = _FAMILIES[description["family"]](description)
    draws = {name: tree["posterior"].variables[name].values for name in model.parameters}
    ess, rhat = ({name: tree["diagnostics"].variables[name].values[row, ...] for name in draws} for row in (0, 1))
    convergence = Convergence(ess, rhat, tree["posterior"].sizes["chain"], float(tree.attrs["min_ess"]))
    counts = _counts(tree["counts"].to_dataset())
    return Fit.from_arrays(draws, model, counts, Run(**run | {"notes": tuple(run["notes"])}), convergence=convergence)


def _counts_group(counts: Counts) -> xr.Dataset:
    matrix = counts.matrix
    variables = {
        "data": ("entry", matrix.data.astype(np.min_scalar_type(matrix.data.max(initial=0)))),
        "indices": ("entry", matrix.indices.astype(np.min_scalar_type(len(counts.cells)))),
        "indptr": ("row_edge", matrix.indptr),
        "cell_batch": ("cell", counts.batch),
        "spike_counts": (("spike_in", "cell"), counts.spike_counts),
        "molecules": ("spike_in", counts.molecules.to_numpy()),
    }
    names = {"gene": counts.genes, "cell": counts.cells, "spike_in": counts.molecules.index}
    table = {str(name): column.tolist() for name, column in counts.cell_table.items()}
    return xr.Dataset(
        variables,
        coords={dim: np.array(index, dtype=str) for dim, index in names.items()},
        attrs={"cell_table": json.dumps(table, default=str)},
    )


def _counts(group: xr.Dataset) -> Counts:
    parts = tuple(group[name].values.astype(np.int64) for name in ("data", "indices", "indptr"))
    return Counts.from_arrays(
        sparse.csr_array(parts, shape=(group.sizes["gene"], group.sizes["cell"])),
        genes=group["gene"].values.tolist(),
        cells=group["cell"].values.tolist(),
        batch=group["cell_batch"].values,
        spike_counts=group["spike_counts"].values,
        molecules=pd.Series(group["molecules"].values, index=group["spike_in"].values),
        cell_table=pd.DataFrame(json.loads(group.attrs["cell_table"]), index=range(group.sizes["cell"])),
    )
