"""A SingleCellExperiment or SummarizedExperiment."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from pyvalid.data.assay import Assay, as_text
from pyvalid.data.formats.layers import choose_layer
from pyvalid.data.formats.r_matrices import SAVE_ADVICE, named_or_numbered, read_matrix, with_columns
from pyvalid.data.formats.r_values import RValue
from pyvalid.data.molecules import spelt_alike
from pyvalid.data.rules.names import RNA, is_spike_in
from pyvalid.support.errors import InputError, some

SPIKE_INS = re.compile("spike|ercc|sirv", re.IGNORECASE)
_OTHER_ASSAY = re.compile("adt|hto|antibod|protein|cite|crispr|guide|atac", re.IGNORECASE)
_NOT_AMOUNTS = re.compile("length|width|mean|detected|^gc", re.IGNORECASE)


def is_experiment(value: RValue) -> bool:
    return bool(value.at("colData", "nrows"))


def read(experiment: RValue, layer: str | None) -> Assay:
    """The main experiment, with the spike-ins of its alternative experiments as further rows."""
    assay, unused, notes = _experiment(experiment, layer), [], []
    listed = experiment.at("metadata", "SpikeInput")  # Where BASiCS 2.0 kept the molecules.
    for name, holder in experiment.at("int_colData", "listData", "altExps", "listData").items():
        if not SPIKE_INS.search(name):
            if _OTHER_ASSAY.search(name) or not _holds_spikes(_features(holder.at("se"), [], 0), assay.features.index):
                unused.append(name)
                continue
            notes.append(f"Took the alternative experiment {name!r} for the spike-ins.")
        spikes = _experiment(holder.at("se"), None)
        about = listed.frame() if "data.frame" in listed.classes and spikes.features.columns.empty else spikes.features
        molecules = _molecules(about, spikes.features.index, name)
        assay = assay.with_spikes(replace(spikes, features=molecules.to_frame("molecules"), cells=assay.cells))
    main = "".join(filter(None, experiment.at("int_metadata", "mainExpName").text()))
    if _OTHER_ASSAY.search(main) and (genes := next(filter(RNA.fullmatch, unused), None)):
        raise InputError(
            f"The main experiment is {main!r}, and the genes are in the alternative experiment {genes!r}. "
            f"In R, apply swapAltExp(sce, {genes!r}) and save it again."
        )
    if unused:
        notes.append(f"Left out the alternative experiments that are not spike-ins: {some(unused)}.")
    return replace(assay, notes=tuple(notes))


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


def _experiment(experiment: RValue, layer: str | None) -> Assay:
    layers = {}
    for number, (name, value) in enumerate(experiment.at("assays", "data", "listData").items(), 1):
        layers[name if name and name not in layers else str(number)] = partial(_layer, experiment, value)
    if not layers:
        raise InputError(f"The experiment holds no assay, or is from before Bioconductor 3.10. {SAVE_ADVICE}")
    return choose_layer(layer, layers, "counts" if "counts" in layers else next(iter(layers)))


def _layer(experiment: RValue, value: RValue) -> Assay:
    matrix, genes, cells = read_matrix(value)
    about = experiment.at("colData")
    cell_table = named_or_numbered(about.at("rownames").text() or cells, "cell", matrix.shape[1])
    return Assay(matrix, _features(experiment, genes, matrix.shape[0]), with_columns(cell_table, about.at("listData")))


def _features(experiment: RValue, otherwise: list, size: int) -> pd.DataFrame:
    ranges = experiment.at("rowRanges")
    names = experiment.at("NAMES") or ranges.at("partitioning", "NAMES") or ranges.at("ranges", "NAMES")
    table = named_or_numbered(names.text() or otherwise, "gene", size)
    return with_columns(table, (ranges or experiment).at("elementMetadata", "listData"))
