"""A ``BASiCS_Chain`` in an ``.rds`` or ``.rda`` file, read without R."""

import json
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.data.formats.r_values import RValue
from pyvalid.support.errors import InputError, some

_FEWEST_DRAWS = 4


@dataclass(frozen=True, eq=False)
class SavedChain:
    """A chain's draws and the names in its labels."""

    draws: dict[str, NDArray[np.floating]]
    """Matrices with a row for each draw. theta's columns are in the order in which the cells' batches appear."""
    genes: list[str]
    cells: list[str]
    batch: NDArray[np.str_]
    """Each cell's batch label."""
    lacks_a_batch: bool
    """Whether it had a theta for a batch of which it holds no cell."""
    description: dict[str, Any] | None
    """What ``to_r.write_chain`` stored with it, unless its genes or cells have been changed since."""

    @classmethod
    def read(cls, path: Path, name: str | None) -> Self:
        """The one chain in a file, or the one called ``name``."""
        chain = _chain_in(path, name)
        if not (parameters := chain.at("parameters")):
            raise InputError(f"{path} is from a very old BASiCS. In R, apply updateObject() to it and save it again.")
        draws = {key: values for key, block in parameters.items() if (values := block.numbers()) is not None}
        if lacking := [key for key in ("mu", "delta", "nu", "s", "theta") if np.ndim(draws.get(key, 0)) != 2]:
            raise InputError(f"{path} is not a whole chain: it has no draws of {', '.join(lacking)}.")
        if len(draws["mu"]) < _FEWEST_DRAWS:
            raise InputError(f"{path} has {len(draws['mu'])} draws, and a fit needs at least {_FEWEST_DRAWS}.")
        genes, labels, batches = (
            _column_names(parameters.at(key), kind) for key, kind in [("mu", "Gene"), ("s", "Cell"), ("theta", "Batch")]
        )
        cells, codes = _split_labels(labels, batches)
        for kind, names in {"gene": pd.Index(genes), "cell": pd.Index(cells)}.items():
            if names.has_duplicates:
                raise InputError(f"The chain repeats {kind} names ({some(names[names.duplicated()])}). Rename them.")
        draws["theta"] = draws["theta"][:, pd.unique(codes)]
        description = next(map(json.loads, filter(None, chain.at("pyvalid").text())), None)
        if description and (description["genes"] != genes or description.get("cells", cells) != cells):
            description = None
        named = description["batches"] if description else [label.removeprefix("Batch") for label in batches]
        return cls(draws, genes, cells, np.array(named)[codes], len(set(codes)) < len(batches), description)


def _chain_in(path: Path, name: str | None) -> RValue:
    try:
        with warnings.catch_warnings(action="ignore"):  # rdata's, about the file's ending.
            found = RValue.read(path)
    except Exception as error:  # rdata has no error type of its own.
        raise InputError(f"Cannot read {path} as an R data file ({error!r}).") from error
    objects = [(path.stem, found)] if found.classes else found.items()
    chains = {key or str(at): each for at, (key, each) in enumerate(objects, 1) if "BASiCS_Chain" in each.classes}
    if not chains:
        raise InputError(f"{path} is not a BASiCS_Chain, and holds none. Save one with saveRDS() or save().")
    if name is None and len(chains) == 1:
        return chains.popitem()[1]
    if name not in chains:
        raise InputError(f"The chains in {path} are {some(chains, 20)}. Choose one with `object_name`.")
    return chains[name]


def _column_names(matrix: RValue, kind: str) -> list[str]:
    """A matrix's column names. Without any, its columns are numbered as BASiCS numbers them."""
    names = [str(name) for _, names in matrix.at("dimnames").items()[1:] for name in names.text()]
    return names or [f"{kind}{number + 1}" for number in range(np.shape(matrix.numbers())[1])]


def _split_labels(labels: list[str], batches: list[str]) -> tuple[list[str], NDArray[np.intp]]:
    """The cells' own names, and the position of each one's batch. BASiCS labels a cell ``<name>_Batch<batch>``."""
    endings = [f"_{batch}" for batch in batches]
    found = [max(filter(label.endswith, endings), key=len, default="") for label in labels]
    if not all(found) and len(batches) > 1:
        raise InputError(f"The chain's cells ({some(labels)}) do not end in its batches ({some(endings)}).")
    cells = [label.removesuffix(ending) for label, ending in zip(labels, found, strict=True)]
    return cells, np.maximum(pd.Index(endings).get_indexer(found), 0)
