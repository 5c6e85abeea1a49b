"""Sets of genes, from a GMT file or a mapping."""

import gzip
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.analysis.sets import LEAST_GENES
from pyvalid.support.errors import InputError, some
from pyvalid.support.files import PathLike

type GeneSets = Mapping[str, Iterable[str]] | PathLike


def read_sets(source: GeneSets) -> dict[str, list[str]]:
    """Each line of a GMT file has a set's name, a description and its genes, with tabs between them."""
    if not isinstance(source, str | os.PathLike):
        if not isinstance(source, Mapping) or any(isinstance(genes, str) for genes in source.values()):
            raise InputError("`gene_sets` is a GMT file, or a mapping from each set's name to a list of its genes.")
        return {str(name): [*map(str, genes)] for name, genes in source.items()}
    path, sets = Path(source).expanduser(), dict[str, list[str]]()
    try:
        content = path.read_bytes()
        text = (gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content).decode("utf-8-sig", "replace")
    except (OSError, EOFError) as error:
        raise InputError(
            f"The gene sets in {path} cannot be read: {getattr(error, 'strerror', None) or error}."
        ) from None
    for number, line in enumerate(text.splitlines(), 1):
        name, *fields = (field.strip() for field in line.split("\t"))
        if not name and not any(fields):
            continue
        if not fields:
            raise InputError(
                f"{path} is not a GMT file: line {number} has no tab. Each line has a set's name, a description and "
                "then its genes, with tabs between them."
            )
        if name in sets:
            raise InputError(f"{path} has two sets called {name!r}. Rename or remove the one on line {number}.")
        sets[name] = [gene for gene in fields[1:] if gene]
    return sets


def members(sets: Mapping[str, list[str]], genes: pd.Index, symbols: pd.Series | None) -> dict[str, NDArray[np.intp]]:
    """The positions of each set's genes, which are given by name or by symbol. Case is ignored, since the usual
    collections spell every symbol in capitals, as for humans."""
    places: dict[str, list[int]] = {}
    for names in [genes] if symbols is None else [genes, symbols]:
        for place, name in enumerate(names):
            if isinstance(name, str):
                places.setdefault(name.upper(), []).append(place)
    found = {
        name: np.unique([place for gene in own for place in places.get(gene.upper(), ())]).astype(np.intp)
        for name, own in sets.items()
    }
    if not any(len(own) >= LEAST_GENES for own in found.values()):
        theirs = some([gene for own in sets.values() for gene in own[:3]], 3) or "none"
        raise InputError(
            f"No set in `gene_sets` has {LEAST_GENES} of the study's genes. Its genes are {theirs}, and the study's "
            f"are {some(genes if symbols is None else symbols, 3)}."
        )
    return found
