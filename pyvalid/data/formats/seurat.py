"""A Seurat object of version 3, 4 or 5."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from pyvalid.data.assay import Assay, as_text, check_names, named, positions
from pyvalid.data.formats.layers import choose_layer
from pyvalid.data.formats.r_matrices import dimnames, read_matrix, with_columns
from pyvalid.data.formats.r_values import RValue
from pyvalid.data.formats.sce import SPIKE_INS
from pyvalid.support.errors import InputError, some

# What Seurat calls the measured counts: by default, after conversion from an experiment, and on a slide.
_MEASURED = ("RNA", "originalexp", "Spatial")
# The counts of an SCT assay are whole numbers, but corrected for depth.
_DERIVED = re.compile(r"(?i)SCT|integrated|sketch")


def is_seurat(value: RValue) -> bool:
    return bool(value.at("assays") and value.at("meta.data"))


def read(seurat: RValue, layer: str | None) -> Assay:
    """The counts of the RNA assay, whichever assay is active. ``layer`` is a layer of it, ASSAY, or ASSAY/LAYER."""
    assays = dict(seurat.at("assays").items())
    chosen, _, rest = (layer or "").partition("/")
    if chosen in assays:
        layer = rest or None
    else:
        chosen = _measured(assays)
    assay = _assay(seurat, assays[chosen], layer)
    others = [name for name in assays if name != chosen]
    for name in filter(SPIKE_INS.search, others):
        assay = assay.with_spikes(_assay(seurat, assays[name], None))
    unused = [name for name in others if not SPIKE_INS.search(name)]
    return replace(assay, notes=(f"Read the assay {chosen!r}, and not {some(unused)}.",) if unused else ())


def _measured(assays: dict[str, RValue]) -> str:
    found = [name for name in _MEASURED if name in assays][:1] or [
        name for name, assay in assays.items() if not (_DERIVED.match(name) or "SCTAssay" in assay.classes)
    ]
    if len(found) != 1:
        raise InputError(
            f"The Seurat object has no assay called 'RNA', only {some(assays)}. Choose the one with raw counts with "
            "`layer`. Those of SCT and integrated assays are corrected, not raw."
        )
    return found[0]


def _assay(seurat: RValue, assay: RValue, layer: str | None) -> Assay:
    layers: dict[str, Callable[[], Assay]] = {}
    if stored := dict(assay.at("layers").items()):  # Version 5, whose counts may be split by sample.
        for name in dict.fromkeys(name if name == "scale.data" else name.partition(".")[0] for name in stored):
            parts = [name] if name in stored else [each for each in stored if each.startswith(f"{name}.")]
            layers[name] = partial(_joined, assay, parts)
        layers |= {name: partial(_joined, assay, [name]) for name in stored if name not in layers}
    else:
        layers = {name: partial(_slot, assay, name) for name in ("counts", "data") if any(dimnames(assay.at(name)))}
    found = choose_layer(layer, layers, "counts" if "counts" in layers or not layers else next(iter(layers)))
    about = seurat.at("meta.data")
    table = with_columns(named(as_text(about.frame().index)), about)
    if len(identities := seurat.at("active.ident").column() if seurat.at("active.ident") else []) == len(table):
        by_name = pd.Series(identities, index=seurat.at("active.ident", "names").text() or table.index)
        table = table if "ident" in table else table.assign(ident=by_name.reindex(table.index))
    check_names(table.index, "cell", "the Seurat object's meta.data")
    return replace(found, cells=table.iloc[positions(found.cells.index, table.index, "the Seurat object's meta.data")])


def _slot(assay: RValue, name: str) -> Assay:
    matrix, genes, cells = read_matrix(assay.at(name))
    about = assay.at("meta.features")
    table = with_columns(named(as_text(about.frame().index)), about) if about else named(genes)
    return Assay(matrix, table if table.index.equals(as_text(genes)) else named(genes), named(cells))


def _joined(assay: RValue, parts: list[str]) -> Assay:
    """Layers side by side, in the assay's order. A gene that one lacks has no counts in its cells, as in JoinLayers."""
    (genes, has_gene), (cells, has_cell) = (_membership(assay.at(axis), parts) for axis in ("features", "cells"))
    if (has_cell.sum(axis=1) > 1).any():
        raise InputError(f"The layers {some(parts)} share cells, so they cannot be joined. Choose one with `layer`.")
    blocks = []
    for at, part in enumerate(parts):
        block = read_matrix(assay.at("layers", part))[0].tocsc()
        rows = np.flatnonzero(has_gene[:, at]).astype(np.int32)
        if block.shape != (len(rows), has_cell[:, at].sum()):
            raise InputError(
                f"The layer {part!r} does not fit the names of its genes and cells. Save the object again."
            )
        blocks.append(sparse.csc_array((block.data, rows[block.indices], block.indptr), (len(genes), block.shape[1])))
    order = np.argsort(np.nonzero(has_cell.T)[1])
    matrix = blocks[0] if len(blocks) == 1 else sparse.hstack(blocks, format="csc")[:, order]
    is_gene, features = has_gene.any(axis=1), with_columns(named(genes), assay.at("meta.data"))
    return Assay(matrix if is_gene.all() else matrix[is_gene], features[is_gene], named(cells)[has_cell.any(axis=1)])


def _membership(log_map: RValue, parts: list[str]) -> tuple[list, np.ndarray]:
    """All the names on one axis, and which of them each layer has."""
    names, layers = dimnames(log_map)
    return names, np.asarray(log_map.numbers(), dtype=bool)[:, [*map(layers.index, parts)]]
