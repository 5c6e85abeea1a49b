"""What a file says about its features: which are spike-ins or not RNA, and the genes' IDs and symbols."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.data.assay import Tell, as_text, check_names
from pyvalid.data.molecules import check_molecules, spelt_alike
from pyvalid.data.rules.names import is_date, is_other_assay, is_spike_in
from pyvalid.support.errors import InputError, some
from pyvalid.support.wording import amount

_KIND_COLUMNS = r"(?i).*(?:types?|kind|class|modality|assay)(?:-\w+)?|V3"
_RNA = r"(?i)gene[ _.-]?expression|GEX"
_NOT_RNA = (
    r"(?i)(?:\w+[ _.-])?(?:antibod|antigen|crispr|multiplexing|hashtag).*"
    r"|ADT|HTO|CMO|AB|AbSeq|CITE(?:.?seq)?|prot|protein(?:.expression)?|peaks?|ATAC|guides?|s?gRNA"
)
_SPIKE_IN = r"(?i)spike[ _.-]?ins?|ERCC|SIRV"
# The likeliest first.
_SYMBOL_COLUMNS = [
    r"(?i)(?:gene|feature|hgnc|mgi)?[ _.]?symbols?",
    r"(?i)(?:external[ _.]?|associated[ _.]?)?(?:gene|feature)[ _.]?(?:short[ _.]?)?names?",
    r"(?i)names?|genes?",
]
_ID = r"(?:ensembl[ _.]?)?(?:gene|feature)?[ _.]?ids?|ensembl"
_ID_COLUMNS = [f"(?i){_ID}"]


class Features(NamedTuple):
    is_spike: NDArray[np.bool_]
    is_other_assay: NDArray[np.bool_]
    molecules: pd.Series
    """For every feature, NaN unless it is a spike-in of known amount."""


def mark_features(table: pd.DataFrame, listed: pd.Series | None, *, keep: list[str], tell: Tell) -> Features:
    """A row is a spike-in if it has molecules, in ``listed`` or else in the file, or is marked or named as one."""
    names, molecules = table.index, _stored_molecules(table)
    is_spike, is_other = _kinds(table)
    is_spike |= is_spike_in(names) & ~names.isin(keep)
    is_spike |= molecules.notna().to_numpy()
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
        if (absent := len(listed) - molecules.count()) > 0:
            tell(f"The counts have no row for {amount(absent, 'listed spike-in')}.")
    if (is_other | is_spike).all():  # A matrix of antibodies alone can only have been meant.
        is_other[:] = False
    return Features(is_spike, is_other & ~is_spike, molecules)


def usable_spikes(features: Features, *, leave_out: list[str], no_spikes: bool, tell: Tell) -> NDArray[np.bool_]:
    """The spike-ins to keep. If some have molecules, those that have none are left out."""
    names = features.molecules.index
    is_spike = features.is_spike & ~names.isin(leave_out)
    if no_spikes:
        if is_spike.any():
            tell(f"Left out {amount(is_spike.sum(), 'spike-in')}.")
        return np.zeros_like(is_spike)
    if features.molecules.notna().any():
        if (unknown := is_spike & features.molecules.isna().to_numpy()).any():
            tell(f"Left out {amount(unknown.sum(), 'spike-in')} with no molecules given: {some(names[unknown])}.")
        is_spike &= ~unknown
        check_molecules(features.molecules[is_spike], "the counts' file")
    return is_spike


def gene_table(table: pd.DataFrame, place: str, tell: Tell) -> pd.DataFrame:
    """The genes' rows of the features' table, with a ``symbol`` if one is known, and a name of its own for each."""
    table, names = table.drop(columns=["molecules", "is_spike"], errors="ignore"), table.index
    symbols = _first_column(table, _SYMBOL_COLUMNS)
    if (renamed := (distinct := _with_ids(table, np.ones(len(table), dtype=bool))) != names).any():
        symbols, table = names, table.set_axis(distinct)
        tell(f"Genes that share a name go by it and their ID: {some(distinct[renamed], 3)}.")
    if (dates := is_date(names)).any():
        cause = f"A spreadsheet has made dates of gene symbols such as MARCH1 and SEPT2: {some(names[dates].unique())}."
        if table.index[dates].has_duplicates:
            raise InputError(
                f"Duplicate gene names in {place}. {cause} Different genes became the same date, so go back to the "
                "file from before it was opened there, or import its first column as text."
            )
        tell(f"Warning: {cause}")
    check_names(table.index, "gene", place)
    return table if symbols is None else table.assign(symbol=symbols.where(symbols != ""))


def name_columns(table: pd.DataFrame) -> pd.DataFrame:
    """The columns of a table of genes that hold their symbols and IDs."""
    return table.loc[:, as_text(table.columns).str.fullmatch("|".join(["symbol", f"(?i:{_ID})"]))]


def distinct_names(table: pd.DataFrame) -> pd.Index:
    """The name under which each row of a table of features is read, for putting results back beside it.

    An antibody or the like that shares a gene's name gets one that no result has.
    """
    table = table.set_axis(as_text(table.index))
    is_other = _kinds(table)[1]
    names = _with_ids(table, ~is_other)
    return names.where(~(is_other & names.duplicated(keep=False)), names + " (row " + as_text(range(len(names))) + ")")


def _with_ids(table: pd.DataFrame, is_gene: NDArray[np.bool_]) -> pd.Index:
    """The names, as NAME_ID for the genes that share one, if their IDs tell them apart."""
    names = table.index
    shared = names.where(is_gene, "").duplicated(keep=False) & is_gene & (names != "")
    if not shared.any() or (ids := _first_column(table, _ID_COLUMNS)) is None:
        return names
    distinct = names.where(~shared, names + "_" + ids)
    return distinct if distinct[shared].is_unique and all(ids[shared]) else names


def _kinds(table: pd.DataFrame) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which rows a column of types calls spike-ins, and which are not RNA, by such a column or by their names."""
    is_spike, is_other = np.zeros(len(table), dtype=bool), is_other_assay(table.index)
    for at in np.flatnonzero(as_text(table.columns).str.fullmatch(_KIND_COLUMNS)):
        distinct = (kinds := as_text(table.iloc[:, at])).unique()
        is_spike |= kinds.isin(distinct[distinct.str.fullmatch(_SPIKE_IN)])
        is_other |= kinds.isin(distinct[distinct.str.fullmatch(_NOT_RNA)])
        if len(rna := distinct[distinct.str.fullmatch(_RNA)]):
            is_other |= ~kinds.isin([*rna, ""])
    return is_spike, is_other


def _first_column(table: pd.DataFrame, patterns: list[str]) -> pd.Index | None:
    headings = as_text(table.columns)
    found = [at for pattern in patterns for at in np.flatnonzero(headings.str.fullmatch(pattern))]
    return as_text(table.iloc[:, found[0]]) if found else None


def _stored_molecules(table: pd.DataFrame) -> pd.Series:
    if "molecules" not in table:
        return pd.Series(np.nan, index=table.index)
    try:
        stored = pd.to_numeric(table["molecules"].astype(object)).astype(float)
    except (ValueError, TypeError) as error:
        raise InputError(f"The genes' column 'molecules' must hold numbers, and nothing for genes ({error}).") from None
    return stored.mask(stored == 0)
