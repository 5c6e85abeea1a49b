"""Telling genes from spike-ins, and both from rows that are neither."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.data.assay import Assay, Tell, amount, as_text
from pyvalid.data.molecules import check_molecules, is_ercc, spelt_alike
from pyvalid.support.errors import InputError, some

# What HTSeq and STAR write beside the genes.
_READ_TALLIES = [
    *["__no_feature", "__ambiguous", "__too_low_aQual", "__not_aligned", "__alignment_not_unique"],
    *["no_feature", "ambiguous", "too_low_aQual", "not_aligned", "alignment_not_unique"],
    *["N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous"],
]
# A second header row, which describes the cells.
_CELL_LABELS = r"(?i)batch|condition|group|plate|cluster|replicate"
_TOTALS = r"(?i)(grand )?(totals?|sum):?"


def sort_features(
    assay: Assay, listed: pd.Series | None, *, no_spikes: bool, tell: Tell
) -> tuple[NDArray, NDArray, pd.Series]:
    """Which rows are genes, which are spike-ins, and the spike-ins' molecules (all NaN if they are not known).

    A row is a spike-in if it has molecules, in ``listed`` or else in the file, or is marked or named as one.
    """
    table, names = assay.features, assay.features.index
    molecules = _stored_molecules(table)
    is_spike = is_ercc(names) | molecules.notna().to_numpy()
    if "is_spike" in table:
        is_spike |= as_text(table["is_spike"]).str.lower().isin(["true", "1"])
    if listed is not None:
        molecules = listed.reindex(spelt_alike(names)).set_axis(names)
        if molecules.isna().all():
            raise InputError(
                f"None of the spike-ins with given molecules ({some(listed.index, 3)}) is among the counts, whose "
                f"rows are {some(names, 3)}. Use the same names, or give their counts with `spike_counts`."
            )
        is_spike |= molecules.notna().to_numpy()
        if absent := len(listed) - molecules.count():
            tell(f"The counts have no row for {amount(absent, 'listed spike-in')}.")

    neither = _not_genes(table) & ~is_spike
    if neither.any():
        tell(f"Left out {amount(neither.sum(), 'row')} not from a gene: {some(names[neither], 3)}.")
    is_gene = ~is_spike & ~neither
    unknown = is_spike & molecules.isna().to_numpy()
    if no_spikes:
        if is_spike.any():
            tell(f"Left out {amount(is_spike.sum(), 'spike-in')}, as asked.")
        is_spike = np.zeros_like(is_spike)
    elif molecules.notna().any():
        if unknown.any():
            tell(f"Left out {amount(unknown.sum(), 'spike-in')} with no molecules given: {some(names[unknown])}.")
        is_spike &= ~unknown
        check_molecules(molecules[is_spike], "the counts' file")
    return is_gene, is_spike, molecules[is_spike]


def is_total(names: pd.Index) -> NDArray[np.bool_]:
    """Which names are those of a spreadsheet's sum."""
    return np.asarray(names.str.fullmatch(_TOTALS))


def _stored_molecules(table: pd.DataFrame) -> pd.Series:
    if "molecules" not in table:
        return pd.Series(np.nan, index=table.index)
    try:
        stored = pd.to_numeric(table["molecules"].astype(object)).astype(float)
    except (ValueError, TypeError) as error:
        raise InputError(f"The genes' column 'molecules' must hold numbers, and nothing for genes ({error}).") from None
    return stored.mask(stored == 0)


def _not_genes(table: pd.DataFrame) -> NDArray[np.bool_]:
    other = table.index.isin(_READ_TALLIES) | is_total(table.index) | table.index.str.fullmatch(_CELL_LABELS)
    if "feature_types" in table and "Gene Expression" in (types := as_text(table["feature_types"])):
        other |= ~types.isin(["Gene Expression", ""])
    return other
