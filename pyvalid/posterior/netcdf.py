"""A Fit on disk: a netCDF tree that ArviZ opens as it is. docs/reference/files.md describes the format."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import h5netcdf
import h5py
import numpy as np
import xarray as xr

from pyvalid.data.counts import Counts
from pyvalid.data.sharing import shareable
from pyvalid.models.families import model_from
from pyvalid.models.model import Model, Parameter
from pyvalid.models.stored import StoredModel
from pyvalid.posterior.convergence import Convergence
from pyvalid.posterior.counts_group import from_group, to_group
from pyvalid.posterior.missing_counts import covering, known_counts
from pyvalid.support.errors import InputError
from pyvalid.support.files import PathLike, writing
from pyvalid.support.hdf5_output import STUDY_MARK, locking, write_hdf5
from pyvalid.support.provenance import Provenance
from pyvalid.support.threads import map_threads, slices

FORMAT_VERSION = 3
# Values under one checksum.
_CHUNK = 2**17
_SLASH = "\N{DIVISION SLASH}"


class Stored(NamedTuple):
    """What the file holds: the parts of a Fit, with its Run as JSON values."""

    draws: xr.Dataset
    model: Model
    counts: Counts
    run: dict[str, Any]
    convergence: Convergence
    provenance: Provenance | None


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
        "parameters": json.dumps({name: block._asdict() for name, block in fit.model.parameters.items()}),
        "covariates": json.dumps(list(map(str, fit.model.covariates(fit.counts)))),
        "run": json.dumps(fit.run),
    }
    if fit.provenance is not None:
        attrs["provenance"] = json.dumps(asdict(fit.provenance))
    counts = shareable(known_counts(fit.counts), fit.model.columns_read(fit.counts))
    groups = {
        "": xr.Dataset(attrs=attrs),
        "posterior": without_slashes(
            fit.draws.drop_vars([name for name in fit.model.redundant if _follows(name, fit)])
        ),
        "diagnostics": without_slashes(xr.Dataset(diagnostics, coords={"diagnostic": ["ess_bulk", "rhat"], **labels})),
        "counts": to_group(counts),
    }
    if (others := fit.counts.filtered_out) is not None and len(others.genes):
        groups["filtered_out"] = to_group(shareable(replace(others, used_columns=frozenset())))

    def write(stream: Any) -> None:
        # Not ``to_netcdf``, which imports Dask wherever that is installed. That takes longer than the writing.
        with h5netcdf.File(stream, "w") as file:
            for name, group in groups.items():
                store = xr.backends.H5NetCDFStore(file.create_group(name) if name else file, mode="w", lock=False)
                group.dump_to_store(store, encoding=_checksums(group))

    with writing(path, force=force) as draft:
        write_hdf5(draft, write)
    return Path(path).expanduser()


def _follows(name: str, fit: Stored) -> bool:
    """Whether a reader would get this block back, to the last bit. Another sampler's may be something else."""
    blocks = {str(each): block.values for each, block in fit.draws.variables.items() if each in fit.model.parameters}
    stored = blocks.pop(name)

    def agrees(part: tuple[slice, slice]) -> bool:
        again = fit.model.completed({each: block[part] for each, block in blocks.items()}, fit.counts)[name]
        return again.dtype == stored.dtype and np.array_equal(again, stored[part])

    draws = slices(stored.shape[1], stored[0, 0].size)
    parts = [(slice(chain, chain + 1), part) for chain in range(len(stored)) for part in draws]
    return agrees(parts[0]) and all(map_threads(agrees, parts[1:]))


def without_slashes(group: xr.Dataset) -> xr.Dataset:
    """NumPyro's scopes put a slash in names, which in netCDF and in a DataTree would be a path."""
    return _respelt(group, "/", _SLASH)


def _respelt(group: xr.Dataset, old: str, new: str) -> xr.Dataset:
    return group.rename(
        {name: str(name).replace(old, new) for name in (*group.variables, *group.dims) if old in str(name)}
    )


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
        with h5py.File(path, **(options := locking(path))) as file:  # h5netcdf would print a traceback if it is damaged
            if STUDY_MARK in file.attrs:
                raise InputError(f"{path} is a saved study, and this needs a fit with draws. Check it with `validate`.")
            version = int(np.ravel(file.attrs["pyvalid_format"])[0])
        if version > FORMAT_VERSION:
            raise InputError(f"{path} has format {version}, from a newer pyvalid. Upgrade pyvalid to open it.")
        with xr.open_datatree(
            path, engine="h5netcdf", phony_dims="access", mask_and_scale=False, driver_kwds=options
        ) as tree:
            yield _stored(tree.load())
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"Cannot read {path}: permission denied.") from error
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{path} is not a fit that pyvalid wrote, or it is damaged ({error}).") from error


def _stored(tree: xr.DataTree) -> Stored:
    draws, diagnosed = (_respelt(tree[name].to_dataset(), _SLASH, "/") for name in ("posterior", "diagnostics"))
    description = json.loads(tree.attrs["model"])
    model = model_from(description) or _without_code(description, draws, tree.attrs)
    ess, rhat = ({name: diagnosed.variables[name].values[row, ...] for name in model.parameters} for row in (0, 1))
    convergence = Convergence(ess, rhat, draws.sizes["chain"], float(tree.attrs["min_ess"]))
    counts = from_group(tree["counts"].to_dataset())
    if "filtered_out" in tree:
        others = replace(from_group(tree["filtered_out"].to_dataset()), cell_table=counts.cell_table)
        counts = replace(counts, filtered_out=others)
    if "gene" in draws.coords:
        counts = covering(counts, draws["gene"].values.tolist())
    made = Provenance.from_json(json.loads(tree.attrs["provenance"])) if "provenance" in tree.attrs else None
    return Stored(draws, model, counts, json.loads(tree.attrs["run"]), convergence, made)


def _without_code(description: dict[str, Any], draws: xr.Dataset, attrs: Mapping[Any, Any]) -> StoredModel:
    """Format 1 does not say which blocks are positive, so there the draws do."""
    stated, blocks = json.loads(attrs.get("parameters", "{}")), {}
    for name, block in draws.data_vars.items():
        kind = stated.get(name) or {"positive": bool((block > 0).all()), "derived": False}
        blocks[str(name)] = Parameter(tuple(map(str, block.dims[2:])), kind["positive"], kind["derived"])
    coords = {str(dim): labels for dim, labels in draws.indexes.items() if dim not in ("chain", "draw")}
    return StoredModel(description, blocks, coords, tuple(json.loads(attrs.get("covariates", "[]"))))
