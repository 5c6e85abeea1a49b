"""The genes that a user chose to test."""

import os
from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.data.assay import as_text
from pyvalid.data.formats.delimited import existing, open_text
from pyvalid.support.errors import InputError, some
from pyvalid.support.files import PathLike
from pyvalid.support.provenance import note


def listed_genes(genes: Iterable[str] | PathLike) -> pd.Index:
    """The names that were given, or those in a file with one on each line."""
    if isinstance(genes, str | os.PathLike):
        with open_text(existing(genes)) as lines:
            genes = [line.strip() for line in lines if line.strip()]
    return as_text(list(genes))


def chosen_mask(known: pd.Index, symbols: pd.Series | None, genes: Iterable[str] | PathLike) -> NDArray[np.bool_]:
    """Which of the ``known`` genes were listed, by name or by symbol."""
    names, symbols = listed_genes(genes), known if symbols is None else symbols
    if len(unknown := names[~names.isin(known) & ~names.isin(symbols)]) == len(names):
        raise InputError(
            f"None of the chosen genes ({some(names, 3)}) is in the counts, which have {some(symbols, 3)}."
        )
    if len(unknown):
        note(f"The counts lack the chosen genes {some(unknown)}.")
    return known.isin(names) | np.asarray(symbols.isin(names))
