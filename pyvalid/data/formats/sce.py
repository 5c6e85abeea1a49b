"""A SingleCellExperiment or SummarizedExperiment."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from pyvalid.data.assay import Assay, as_text
from pyvalid.data.formats.layers import choose_layer
from pyvalid.data.formats.modalities import DERIVED, NOT_RNA, SPIKE_INS, measured, split_choice
from pyvalid.data.formats.r_matrices import SAVE_ADVICE, named_or_numbered, read_matrix, with_columns
from pyvalid.data.formats.r_values import RValue
from pyvalid.data.molecules import spelt_alike
from pyvalid.data.rules.names import RNA, is_spike_in
from pyvalid.support.errors import InputError, some

_NOT_AMOUNTS = re.compile("length|width|mean|detected|^gc", re.IGNORECASE)


def is_experiment(value: RValue) -> bool:
    return bool(value.at("colData", "nrows"))


def read(experiment: RValue, layer: str | None) -> Assay:
    """The experiment of RNA, with the spike-ins of the alternative experiments as further rows.

    ``layer`` is an assay of it, EXPERIMENT, or EXPERIMENT/ASSAY.
    """
    held = experiment.at("int_colData", "listData", "altExps", "listData").items()
    others = {name: holder.at("se") for name, holder in held}
    main = "".join(filter(None, experiment.at("int_metadata", "mainExpName").text()))
    chosen, layer = _choice(main, [*others], [name for name, _ in _assays(experiment)], layer)
    unused, notes = [], []
    if chosen == main:
        assay = _experiment(experiment, layer)
    else:  # The cells are described by the main experiment's colData.
        assay = _experiment(others.pop(chosen), layer, experiment.at("colData"))
        notes.append(f"Read the alternative experiment {chosen!r}, and not the main one{f', {main!r}' * bool(main)}.")
    listed = experiment.at("metadata", "SpikeInput")  # Where BASiCS kept the molecules, up to 2.0.
    for name, other in others.items():
        if not SPIKE_INS.search(name):
            if NOT_RNA.search(name) or not _holds_spikes(_features(other, [], 0), assay.features.index):
                unused.append(name)
                continue
            notes.append(f"Took the alternative experiment {name!r} for the spike-ins.")
        spikes = _experiment(other, None)
        about = listed.frame() if "data.frame" in listed.classes and spikes.features.columns.empty else spikes.features
        molecules = _molecules(about, spikes.features.index, name)
        assay = assay.with_spikes(replace(spikes, features=molecules.to_frame("molecules"), cells=assay.cells))
    if unused:
        notes.append(f"Left out the alternative experiments that are not spike-ins: {some(unused)}.")
    return replace(assay, notes=tuple(notes))


def _choice(main: str, others: list[str], assays: list[str], layer: str | None) -> tuple[str, str | None]:
    """The experiment to read, and the assay in it. as.SingleCellExperiment makes Seurat's active assay the main one."""
    chosen, rest = (None, layer) if layer in assays else split_choice(layer, [main, *others])
    if chosen is not None:
        return chosen, rest
    if DERIVED.match(main) or NOT_RNA.search(main):
        return measured([main, *others], "the SingleCellExperiment"), layer
    if layer is None and not RNA.fullmatch(main) and (rival := next(filter(RNA.fullmatch, others), None)):
        raise InputError(
            f"The main experiment and the alternative experiment {rival!r} could both hold the raw counts. "
            f"Say which: `layer={rival!r}`, or `layer={next(iter(assays), 'counts')!r}` for the main one."
        )
    return main, layer


def _holds_spikes(rows: pd.DataFrame, genes: pd.Index) -> bool:
    """Whether the rows are named as spike-ins, or have molecules as BASiCS lays them out. None may be a gene."""
    has_layout = _ends_in_amounts(rows) and rows.index.isin(rows.iloc[:, 0]).all()
    has_molecules = has_layout or "molecules" in as_text(rows.columns).str.lower()
    return len(rows) > 0 and not rows.index.isin(genes).any() and bool(has_molecules or is_spike_in(rows.index).all())


def _ends_in_amounts(table: pd.DataFrame) -> bool:
    """BASiCS takes a table of names and molecules whatever its two columns are called, but a mean is no amount."""
    return table.shape[1] == 2 and table.dtypes.iloc[1].kind in "iuf" and not _NOT_AMOUNTS.search(str(table.columns[1]))


def _molecules(about: pd.DataFrame, spikes: pd.Index, experiment: str) -> pd.Series:
    """The molecules of the spike-ins. A column of their names, as BASiCS has, overrules the order of the rows."""
    wanted = spelt_alike(spikes)
    listed = [spelt_alike(as_text(column)) for _, column in about.items() if column.dtype.kind not in "iufb"]
    names = max(listed, key=lambda names: wanted.isin(names).sum(), default=wanted[:0])
    is_named = wanted.isin(names).any()
    columns = [column for name, column in about.items() if str(name).lower() == "molecules"]
    if not columns and is_named and _ends_in_amounts(about):
        columns = [about.iloc[:, 1]]
    if not columns or not (is_named or about.index.equals(spikes)):
        return pd.Series(np.nan, index=spikes)
    if not is_named:
        return columns[0]
    if names.has_duplicates or (about.index.equals(spikes) and not wanted.isin(names).all()):
        raise InputError(
            f"The names beside the molecules of {experiment!r} ({some(names, 3)}) are not those of its rows "
            f"({some(spikes, 3)}). Give each spike-in's name once in its rowData."
        )
    return columns[0].set_axis(names).reindex(wanted).set_axis(spikes)


def _assays(experiment: RValue) -> list[tuple[str, RValue]]:
    """Before Bioconductor 3.10 they were a field of a reference class, which is a variable of an environment."""
    assays = experiment.at("assays")
    return (assays.at("data") or assays.at(".xData", ".->data") or assays.at(".xData", "data")).at("listData").items()


def _experiment(experiment: RValue, layer: str | None, about_cells: RValue | None = None) -> Assay:
    layers, about_cells = {}, about_cells or experiment.at("colData")
    for number, (name, value) in enumerate(_assays(experiment), 1):
        layers[name if name and name not in layers else str(number)] = partial(_layer, experiment, value, about_cells)
    if not layers:
        raise InputError(f"The experiment holds no assay. {SAVE_ADVICE}")
    return choose_layer(layer, layers, "counts" if "counts" in layers else next(iter(layers)))


def _layer(experiment: RValue, value: RValue, about: RValue) -> Assay:
    matrix, genes, cells = read_matrix(value)
    cell_table = named_or_numbered(about.at("rownames").text() or cells, "cell", matrix.shape[1])
    features = _with_old_spikes(_features(experiment, genes, matrix.shape[0]), experiment)
    return Assay(matrix, features, with_columns(cell_table, about.at("listData")))


def _features(experiment: RValue, otherwise: list, size: int) -> pd.DataFrame:
    ranges = experiment.at("rowRanges")
    names = experiment.at("NAMES") or ranges.at("partitioning", "NAMES") or ranges.at("ranges", "NAMES")
    table = named_or_numbered(names.text() or otherwise, "gene", size)
    return with_columns(table, (ranges or experiment).at("elementMetadata", "listData"))


def _with_old_spikes(features: pd.DataFrame, experiment: RValue) -> pd.DataFrame:
    """Before Bioconductor 3.10 spike-ins were rows that isSpike() marked, as mitochondrial genes often were too."""
    marks = with_columns(features, experiment.at("int_elementMetadata", "listData")).filter(regex="^is_spike_")
    sets = [name for name in marks if SPIKE_INS.search(str(name).removeprefix("is_spike_"))]
    if not (is_spike := marks[sets].any(axis=1).to_numpy(bool)).any():
        return features
    features, listed = features.assign(is_spike=is_spike), experiment.at("metadata", "SpikeInput")
    if "data.frame" in listed.classes:
        amounts = _molecules(listed.frame(), features.index[is_spike], "SpikeInput").to_numpy()
    elif (amounts := listed.numbers()) is None or amounts.shape != (
        is_spike.sum(),
    ):  # BASiCS 1.0 listed them in order.
        return features
    molecules = np.full(len(features), np.nan)
    molecules[is_spike] = amounts
    return features.assign(molecules=molecules)
