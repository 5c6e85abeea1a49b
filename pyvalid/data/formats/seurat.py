"""A Seurat object of version 3, 4 or 5."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from pyvalid.data.assay import Assay, as_text, check_names, named, positions
from pyvalid.data.formats.layers import choose_layer
from pyvalid.data.formats.modalities import NOT_RNA, SPIKE_INS, measured, split_choice
from pyvalid.data.formats.r_matrices import dimnames, read_matrix, with_columns
from pyvalid.data.formats.r_values import RValue
from pyvalid.data.panels import with_panels
from pyvalid.support.errors import InputError, some
from pyvalid.support.wording import amount


def is_seurat(value: RValue) -> bool:
    return bool(value.at("assays") and value.at("meta.data"))


def read(seurat: RValue, layer: str | None) -> Assay:
    """The counts of the RNA assay, whichever assay is active. ``layer`` is a layer of it, ASSAY, or ASSAY/LAYER."""
    assays = dict(seurat.at("assays").items())
    chosen, layer = split_choice(layer, assays)
    if chosen is None:
        origins = {name: each.at("assay.orig").text() for name, each in assays.items() if "SCTAssay" in each.classes}
        chosen = measured(assays, "the Seurat object", origins)
    assay = _assay(seurat, assays[chosen], layer)
    others = [name for name in assays if name != chosen]
    for name in filter(SPIKE_INS.search, others):
        assay = assay.with_spikes(_assay(seurat, assays[name], None))
    unused = [name for name in others if not SPIKE_INS.search(name)]
    notes = [f"Read the assay {chosen!r}, and not {some(unused)}."] * bool(unused)
    return replace(assay, notes=(*notes, *assay.notes))


def _assay(seurat: RValue, assay: RValue, layer: str | None) -> Assay:
    layers: dict[str, Callable[[], Assay]] = {}
    if stored := [name for name, _ in assay.at("layers").items()]:  # Version 5, whose counts may be split by sample.
        for name in dict.fromkeys(name if name == "scale.data" else name.partition(".")[0] for name in stored):
            layers[name] = partial(_joined, assay, _parts(assay, name, stored))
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
    cells = table.iloc[positions(found.cells.index, table.index, "the Seurat object's meta.data")]
    if len(lacking := table.index.difference(cells.index, sort=False)):
        note = f"The layer {found.layer!r} lacks {amount(len(lacking), 'cell')} of the object: {some(lacking, 3)}."
        found = replace(found, notes=(*found.notes, "Warning: " * (layer is None) + note))
    return replace(found, cells=cells.assign(**found.cells))


def _parts(assay: RValue, name: str, stored: list[str]) -> list[str]:
    """The layers that make up ``counts``, say: itself, and each ``counts.SAMPLE`` that has further cells.

    An object that was joined and then merged with another has both. One that was made from all that Read10X gives has
    ``counts.Gene Expression`` and ``counts.Antibody Capture``, of the same cells.
    """
    split = [each for each in stored if each.startswith(f"{name}.")]
    if name in stored:
        has_cell = _membership(assay.at("cells"), [name, *split])[1]
        return [name, *(each for each, has in zip(split, has_cell.T[1:], strict=True) if (has > has_cell[:, 0]).any())]
    overlap = (_membership(assay.at("cells"), split)[1].sum(axis=1) > 1).any()
    return [each for each in split if not (overlap and NOT_RNA.search(each))] or split


def _slot(assay: RValue, name: str) -> Assay:
    matrix, genes, cells = read_matrix(assay.at(name))
    about = assay.at("meta.features")
    table = with_columns(named(as_text(about.frame().index)), about) if about else named(genes)
    return Assay(matrix, table if table.index.equals(as_text(genes)) else named(genes), named(cells))


def _joined(assay: RValue, parts: list[str]) -> Assay:
    """Layers side by side, in the assay's order. A gene that one lacks is marked as not measured in its cells."""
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
    is_gene, is_cell = has_gene.any(axis=1), has_cell.any(axis=1)
    features = with_columns(named(genes), assay.at("meta.data"))[is_gene]
    tables = with_panels(features, named(cells)[is_cell], has_gene[is_gene], has_cell[is_cell].argmax(axis=1))
    return Assay(matrix if is_gene.all() else matrix[is_gene], *tables)


def _membership(log_map: RValue, parts: list[str]) -> tuple[list, np.ndarray]:
    """All the names on one axis, and which of them each layer has."""
    names, layers = dimnames(log_map)
    return names, np.asarray(log_map.numbers(), dtype=bool)[:, [*map(layers.index, parts)]]
