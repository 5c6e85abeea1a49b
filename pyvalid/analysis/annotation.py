"""Adding results to a user's AnnData, in memory or on disk, without touching what is already there."""

import json
import os
import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.analysis import aligning
from pyvalid.data.assay import as_text
from pyvalid.data.rules.features import distinct_names
from pyvalid.report.result import Result
from pyvalid.support.errors import InputError, some
from pyvalid.support.files import PathLike, rewriting
from pyvalid.support.hdf5_output import write_hdf5
from pyvalid.support.wording import amount

if TYPE_CHECKING:
    import h5py
    from anndata import AnnData

# The column that scanpy's PCA looks for.
SCANPY_MASK = "highly_variable"
_AXES = {"var": "gene", "obs": "cell"}

_PLACES = (*_AXES, "varm", "layers", "uns")
# HDF5 lists a table's columns in one attribute of at most 64 kB, which holds about 4,090. The user needs room too.
_MOST_COLUMNS = 3500
_MOST_NAMED = 30
# What a command adds to var unless it is run by group. Two commands may share a name.
_USUAL_COLUMNS = {"compare": "mean_call", "differential": "mean_call", "variable": SCANPY_MASK, "denoise": "denoised"}

type Additions = dict[str, dict[str, Any]]
"""New entries by name, for each of var, obs, varm, layers and uns."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Annotation:
    """What a result adds. Every name gains the user's key as a prefix."""

    var: pd.DataFrame
    parts: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    """A table of some of those genes for each group or contrast, under a name from ``distinct_labels``.

    They become columns of ``var`` while it has room for them, and otherwise a table each in ``varm``.
    """
    part_column: str = "{column}_{part}"
    """What a part's column is called in ``var``."""
    obs: pd.DataFrame | None = None
    layers: Mapping[str, NDArray | sparse.sparray] = field(default_factory=dict)
    """(gene, cell), for the first rows of ``var`` and all of ``obs``."""
    uns: Mapping[str, Mapping[str, Any]]
    """The settings, under the command's name."""

    @property
    def marks_cells(self) -> bool:
        """Whether ``obs`` is an extra, which is left out of an AnnData whose cells cannot be matched."""
        return self.obs is not None and self.obs.columns.str.contains("_foreign").all()


def distinct_labels(labels: Sequence[str], slash: str) -> list[str]:
    """Names for groups that HDF5 can hold, for it reads a slash as a path.

    Where two would then be the same, as "L2/3" and "L2_3" are, the one that was changed or comes later is numbered.
    """
    safe, found = [re.sub(r"[/\\]", slash, label) for label in labels], dict[int, str]()
    for at in sorted(range(len(labels)), key=lambda at: safe[at] != labels[at]):
        numbered = (name for number in count(2) if (name := f"{safe[at]} ({number})") not in [*safe, *found.values()])
        found[at] = next(numbered) if safe[at] in found.values() else safe[at]
    return [found[at] for at in range(len(labels))]


class Analysis(Result):
    """A result that can be written into an AnnData."""

    @abstractmethod
    def annotation(self) -> Annotation: ...

    def annotate(self, data: "AnnData | PathLike", *, key: str = "basics", force: bool = False) -> str:
        """Add this result to an AnnData or an ``.h5ad`` file, under names that start with ``key``. Say what was added.

        Genes and cells are matched by name. Nothing is replaced, except under ``force``: entries of the same names,
        and with them all else that the earlier result had added.
        """
        _check_key(key)
        annotation, made = self.annotation(), self.whole_provenance()
        record = {"provenance": json.dumps(made.facts)} | ({"notes": [*made.notes]} if made.notes else {})
        annotation = replace(annotation, uns={name: {**each, **record} for name, each in annotation.uns.items()})
        write = _into_file if isinstance(data, str | os.PathLike) else _into_memory
        return write(annotation, data, key, force)


def check_free(path: PathLike, command: str, *, key: str, by_group: bool, force: bool) -> None:
    """Refuse a file that the results of ``command`` cannot be added to under this key. Call it before the work."""
    _check_key(key)
    with _opened(_check_annotatable(path)) as file:
        wanted = {"uns": command} | (
            {} if by_group or command not in _USUAL_COLUMNS else {"var": _USUAL_COLUMNS[command]}
        )
        taken = [f"{key}_{name}" for place, name in wanted.items() if f"{key}_{name}" in file.get(place, ())]
    if taken and not force:
        raise _clash(taken)


def _check_key(key: str) -> None:
    if not re.fullmatch(r"\w[\w.-]*", key):
        raise InputError(f"The key {key!r} must be a name of letters, digits and underscores.")


def _clash(taken: list[str]) -> InputError:
    return InputError(
        f"The AnnData already has {some(taken, 3)}. Choose another `key`, or replace them with `force=True`."
    )


def _check_annotatable(path: PathLike) -> Path:
    path = Path(path).expanduser()
    with _opened(path) as file:
        if "mod" in file:
            raise InputError(f"{path} is a MuData file. Save its RNA as an .h5ad file, and add the results to that.")
        if any(axis not in file or file[axis].attrs.get("encoding-version") != "0.2.0" for axis in _AXES):
            raise InputError(
                f"{path} is not an .h5ad file of anndata 0.8 or later. If it is an older one, save a copy with "
                "anndata.read_h5ad(...).write_h5ad(...), and add the results to that."
            )
    if not os.access(path, os.W_OK):
        raise InputError(f"{path} is read-only. Add the results to a copy of it.")
    return Path(path).resolve()


@contextmanager
def _opened(path: PathLike) -> Iterator["h5py.File"]:
    from pyvalid.data.stored import open_store

    if not os.path.isfile(path):  # noqa: PTH113, as Path.is_file raises in a closed folder
        raise InputError(
            f"There is no file {path}. Results are added to an .h5ad file that you already have, not to a folder."
        )
    with open_store(Path(path), "an AnnData file") as file:
        yield file


def _into_memory(annotation: Annotation, data: Any, key: str, force: bool) -> str:
    import anndata

    if not isinstance(data, anndata.AnnData):
        raise InputError(f"Results can be added to an AnnData or an .h5ad file, not to a {type(data).__name__}.")
    if data.is_view:
        raise InputError("This AnnData is a view of another. Add the results to that one, or to a .copy().")
    held = {place: getattr(data, place) for place in _PLACES}
    additions, stale, message = _plan(annotation, held, key, force)
    for place in _PLACES:
        for name in stale[place]:
            del held[place][name]
        if place == "var":  # All at once, since pandas slows with each column that is added alone.
            new = pd.DataFrame(additions[place], data.var.index)
            data.var = pd.concat([data.var.drop(columns=new.columns, errors="ignore"), new], axis=1)
        else:
            for name, value in additions[place].items():
                held[place][name] = value
    return message


def _into_file(annotation: Annotation, path: Any, key: str, force: bool) -> str:
    """A copy of the file gains the entries and takes its place. Reading and rewriting it would drop what anndata
    does not know, and change its compression and column types."""
    import h5py
    from anndata.io import read_elem, write_elem

    def add(stream: Any) -> None:
        with h5py.File(stream, "r+") as file:
            for place, entries in additions.items():
                if entries and place not in file:
                    write_elem(file, place, {})
                for name in stale[place]:
                    del file[place][name]
                for name, value in entries.items():
                    write_elem(file[place], name, value)
                if place in _AXES and (entries or stale[place]):
                    order = dict.fromkeys([*held[place].columns.drop(stale[place]), *entries])
                    file[place].attrs["column-order"] = np.array(list(order), dtype=h5py.string_dtype())

    with rewriting(_check_annotatable(path)) as draft:
        with _opened(draft) as file:
            held: dict[str, Any] = {axis: read_elem(file[axis]) for axis in _AXES}
            held |= {place: dict.fromkeys(file.get(place, ())) for place in ("varm", "layers", "uns")}
            for name in held["uns"]:
                if f"uns/{name}/added" in file and name.startswith(f"{key}_"):
                    held["uns"][name] = {"added": read_elem(file[f"uns/{name}/added"])}
        additions, stale, message = _plan(annotation, held, key, force)
        write_hdf5(draft, add)
    return message


def _plan(
    annotation: Annotation, held: Mapping[str, Any], key: str, force: bool
) -> tuple[Additions, dict[str, list[str]], str]:
    """What to write, what to remove, and the message. Whatever can be refused is refused here, before any change."""
    tables = {"var": annotation.var} | ({} if annotation.obs is None else {"obs": annotation.obs})
    theirs = {"var": distinct_names(held["var"]), "obs": as_text(held["obs"].index)}
    if annotation.marks_cells and not (theirs["obs"].is_unique and theirs["obs"].isin(tables["obs"].index).any()):
        return _plan(replace(annotation, obs=None), held, key, force)
    found = {axis: aligning.positions(table.index, theirs[axis], _AXES[axis]) for axis, table in tables.items()}
    earlier = _earlier_results(held, key)
    own = sum(len(earlier.get(f"{key}_{command}", {}).get("var", ())) for command in annotation.uns)
    room = _MOST_COLUMNS - held["var"].shape[1] + own
    entries = _entries(annotation, held["var"].index, theirs["var"], found, room)
    additions = {place: {f"{key}_{name}": value for name, value in entries[place].items()} for place in _PLACES}
    if not force and (taken := [name for place in _PLACES for name in additions[place] if name in held[place]]):
        raise _clash(taken)
    added = {place: [*additions[place]] for place in _PLACES if additions[place]}
    additions["uns"] = {name: {**settings, "added": added} for name, settings in additions["uns"].items()}
    stale, notes = _stale(additions, held, key)
    if SCANPY_MASK in annotation.var:
        var, ours = held["var"], f"{key}_{SCANPY_MASK}"
        if SCANPY_MASK not in var or (ours in var and var[ours].equals(var[SCANPY_MASK])):
            additions["var"][SCANPY_MASK] = additions["var"][ours].copy()
        else:
            notes.append(f"Your own {SCANPY_MASK} is unchanged; give scanpy mask_var={ours!r} to use this one.")
    for axis, at in found.items():
        if missing := int((at < 0).sum()):
            blanks = "NaN or False" + (", and 0 in a sparse layer" if annotation.layers else "")
            notes.append(f"There is no result for {amount(missing, _AXES[axis])} of the AnnData ({blanks}).")
        if absent := len(tables[axis]) - (len(at) - missing):
            notes.append(f"The AnnData lacks {amount(absent, _AXES[axis])} of the result.")
    return additions, stale, "\n".join([_added_to(place, [*each]) for place, each in additions.items() if each] + notes)


def _added_to(place: str, names: list[str]) -> str:
    rest = f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
    return f"Added to {place}: {', '.join(names[:_MOST_NAMED])}{rest}."


def _stale(additions: Additions, held: Mapping[str, Any], key: str) -> tuple[dict[str, list[str]], list[str]]:
    """The entries to remove, and what to say of them.

    An earlier result that loses any entry goes whole, or its other entries would pass for the new one's.
    """
    earlier = _earlier_results(held, key)
    replaced = [each for each in earlier.values() if any(additions[place].keys() & each[place] for place in each)]
    stale = {}
    for place in _PLACES:
        listed = set().union(*(each.get(place, ()) for each in replaced)) - additions[place].keys()
        stale[place] = [name for name in held[place] if name in listed]
    notes = [f"Removed from {place} the earlier result's {some(names, 3)}." for place, names in stale.items() if names]
    if any(name in held["uns"] and name not in earlier for name in additions["uns"]):
        known = set(additions["var"]).union(*(each.get("var", ()) for each in earlier.values()))
        if left := [name for name in map(str, held["var"]) if name.startswith(f"{key}_") and name not in known]:
            notes.append(f"Warning: {some(left, 3)} in var may be of the result that was replaced. If so, remove them.")
    return stale, notes


def _earlier_results(held: Mapping[str, Any], key: str) -> dict[str, dict[str, set[str]]]:
    """The entries that each earlier result under this key says it added. Those of 0.3.0 and before do not say."""
    records = {name: each for name, each in held["uns"].items() if str(name).startswith(f"{key}_")}
    lists = {name: each.get("added") for name, each in records.items() if isinstance(each, Mapping)}
    return {
        name: {
            place: {*filter(lambda name: name.startswith(f"{key}_"), added[place])}
            for place in added.keys() & {*_PLACES}
        }
        for name, added in lists.items()
        if isinstance(added, Mapping)
    }


def _entries(
    annotation: Annotation, index: pd.Index, genes: pd.Index, found: Mapping[str, NDArray[np.intp]], room: int
) -> Additions:
    """Every new entry, in the order of an AnnData whose var has this ``index``, and ``room`` for so many columns."""

    def columns(table: pd.DataFrame, at: NDArray[np.intp]) -> dict[str, Any]:
        return {str(name): aligning.column(values, at) for name, values in table.items()}

    var, varm = columns(annotation.var, found["var"]), {}
    parts = {part: columns(table, table.index.get_indexer(genes)) for part, table in annotation.parts.items()}
    flat = {
        annotation.part_column.format(column=name, part=part): values
        for part, table in parts.items()
        for name, values in table.items()
    }
    if len(flat | var) == sum(map(len, parts.values())) + len(var) <= room:
        var = flat | var
    else:
        varm = {f"{'_'.join(annotation.uns)}_{part}": pd.DataFrame(table, index) for part, table in parts.items()}
    return {
        "var": var,
        "obs": {} if annotation.obs is None else columns(annotation.obs, found["obs"]),
        "varm": varm,
        "layers": {name: aligning.layer(matrix, **found) for name, matrix in annotation.layers.items()},
        "uns": dict(annotation.uns),
    }
