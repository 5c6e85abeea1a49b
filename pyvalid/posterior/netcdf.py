"""A Fit on disk: a netCDF tree that ArviZ opens as it is. docs/reference/files.md describes the format."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import h5netcdf
import h5py
import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from pyvalid.data.counts import Counts
from pyvalid.models.families import model_from
from pyvalid.models.model import Model
from pyvalid.posterior.convergence import Convergence
from pyvalid.support.errors import InputError
from pyvalid.support.files import PathLike, writing
from pyvalid.support.hdf5_output import write_hdf5

FORMAT_VERSION = 1
# Values under one checksum.
_CHUNK = 2**17


class Stored(NamedTuple):
    """What the file holds: the parts of a Fit, with its Run as JSON values."""

    draws: xr.Dataset
    model: Model
    counts: Counts
    run: dict[str, Any]
    convergence: Convergence


def write_fit(fit: Stored, path: PathLike, force: bool) -> Path:
    convergence = fit.convergence
    diagnostics = {
        name: (("diagnostic", *block.dims), np.stack([convergence.ess[name], convergence.rhat[name]]))
        for name, block in fit.model.parameters.items()
    }
    labels = {dim: values for dim, values in fit.draws.coords.items() if dim not in ("chain", "draw")}
    attrs = {
        "pyvalid_format": FORMAT_VERSION,
        "engine": fit.run["engine"],
        "converged": int(convergence.converged),
        "convergence": str(convergence),
        "min_ess": convergence.min_ess,
        "model": json.dumps(fit.model.describe()),
        "run": json.dumps(fit.run),
    }
    groups = {
        "": xr.Dataset(attrs=attrs),
        "posterior": fit.draws,
        "diagnostics": xr.Dataset(diagnostics, coords={"diagnostic": ["ess_bulk", "rhat"], **labels}),
        "counts": _counts_group(fit.counts),
    }

    def write(stream: Any) -> None:
        # Not ``to_netcdf``, which imports Dask wherever that is installed. That takes longer than the writing.
        with h5netcdf.File(stream, "w") as file:
            for name, group in groups.items():
                store = xr.backends.H5NetCDFStore(file.create_group(name) if name else file, mode="w", lock=False)
                group.dump_to_store(store, encoding=_checksums(group))

    with writing(path, force=force) as draft:
        write_hdf5(draft, write)
    return Path(path).expanduser()


def _checksums(group: xr.Dataset) -> dict[Any, dict[str, Any]]:
    """Without them, a copy with a hole in it would open with wrong draws under its stored diagnostics."""
    encoding = {}
    for name, array in group.data_vars.items():
        if array.size and array.ndim and array.dtype.kind in "fiu":
            room, chunks = _CHUNK, list[int]()
            for size in reversed(array.shape):
                pieces = -(-size // max(room, 1))
                chunks.insert(0, -(-size // pieces))
                room //= size
            encoding[name] = {"fletcher32": True, "chunksizes": tuple(chunks)}
    return encoding


@contextmanager
def reading_fit(path: PathLike) -> Iterator[Stored]:
    """The parts in a file. If they do not fit together within this block, the file is refused as damaged."""
    path = Path(path).expanduser()
    try:
        if not path.is_file():
            raise InputError(f"There is no file {path}.")
        with h5py.File(path) as file:  # h5netcdf prints a traceback of its own if the root is damaged
            version = int(np.ravel(file.attrs["pyvalid_format"])[0])
        if version > FORMAT_VERSION:
            raise InputError(f"{path} has format {version}, from a newer pyvalid. Upgrade pyvalid to open it.")
        with xr.open_datatree(path, engine="h5netcdf", phony_dims="access", mask_and_scale=False) as tree:
            yield _stored(tree.load())
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"Cannot read {path}: permission denied.") from error
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{path} is not a fit that pyvalid wrote, or it is damaged ({error}).") from error


def _stored(tree: xr.DataTree) -> Stored:
    model = model_from(json.loads(tree.attrs["model"]))
    draws = tree["posterior"].to_dataset()[list(model.parameters)]
    ess, rhat = (
        {name: tree["diagnostics"].variables[name].values[row, ...] for name in model.parameters} for row in (0, 1)
    )
    convergence = Convergence(ess, rhat, tree["posterior"].sizes["chain"], float(tree.attrs["min_ess"]))
    return Stored(draws, model, _counts(tree["counts"].to_dataset()), json.loads(tree.attrs["run"]), convergence)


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
