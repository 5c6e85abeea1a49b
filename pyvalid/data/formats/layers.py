"""Choosing among the matrices of one container."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from pyvalid.data.assay import Assay
from pyvalid.data.rules.values import whole_counts
from pyvalid.support.errors import InputError, some

type Layers = Mapping[str, Callable[[], Assay]]
"""For each matrix's name, the function that reads it."""

# A name made of these words alone, with one of the first kind: `counts`, `raw/X`, `original_counts`.
_RAW, _NEUTRAL = "raw|counts?|umis?|orig|original|uncorrected|unnormali[sz]ed", "X|data|matrix|rna|gex|gene|reads?"
_SAYS_RAW = re.compile(rf"(?i)(?:(?:{_NEUTRAL})[\W_]?)*(?:{_RAW})(?:[\W_]?(?:{_RAW}|{_NEUTRAL}))*")


def choose_layer(layer: str | None, layers: Layers, default: str) -> Assay:
    """Read one matrix, and remember the others."""
    chosen = default if layer is None else layer
    if chosen not in layers:
        choices = f"Choose one of {some(layers, 20)} with `layer`." if layers else "The data hold no matrix."
        raise InputError(f"There is no layer called {chosen!r}. {choices}")
    others = {name: read for name, read in layers.items() if name != chosen}
    return replace(layers[chosen](), layer=chosen, layers=others)


def refuse_layer(layer: str | None, what: str) -> None:
    """For containers that hold one matrix."""
    if layer is not None:
        raise InputError(f"There is no layer called {layer!r}: {what} holds only one matrix. Leave out `layer`.")


def other_layers_advice(assay: Assay) -> str:
    """The end of a message about values that are not counts."""
    if usable := [name for name, _, _ in _with_counts(assay, assay.layers)]:
        return f" There are raw counts in {some(usable)}: give `layer={usable[0]!r}`."
    return f" No other layer ({some(assay.layers)}) holds raw counts." if assay.layers else ""


def refuse_rival_layer(assay: Assay) -> None:
    """Whole numbers in X can be rounded or corrected values, with the raw counts kept in a layer or in ``.raw``."""
    if assay.layer is None or _SAYS_RAW.fullmatch(assay.layer):
        return
    ours, genes = assay.sample[1], assay.features.index
    for name, theirs, their_genes in _with_counts(assay, filter(_SAYS_RAW.fullmatch, assay.layers)):
        shared = genes.drop_duplicates(keep=False).intersection(their_genes.drop_duplicates(keep=False))
        if len(shared) and not genes.equals(their_genes):  # ``.raw`` often has more genes, which is no difference.
            differs = (ours[genes.get_indexer_for(shared)] != theirs[their_genes.get_indexer_for(shared)]).nnz
        else:
            differs = ours.shape != theirs.shape or (ours != theirs).nnz
        if differs:
            raise InputError(
                f"{assay.layer!r} and the layer {name!r} could both be the counts, but they differ. "
                f"Say which has the raw counts: `layer={name!r}` or `layer={assay.layer!r}`."
            )


def _with_counts(assay: Assay, names: Iterable[str]) -> Iterator[tuple[str, sparse.sparray, pd.Index]]:
    """Those of the named layers that hold raw counts in the assay's sample of cells: the name, counts and genes."""
    for name in names:
        try:
            other = assay.layers[name]()
            cells = assay.sample[0] if other.cells.index.equals(assay.cells.index) else np.arange(0)
            genes = other.features.index
            if len(cells):
                counts = whole_counts(other.take(cells), genes, assay.cells.index[cells], place=name, rounding=False)
                if counts.nnz:
                    yield name, counts, genes
        except InputError:
            continue
