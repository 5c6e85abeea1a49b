"""How many molecules of each spike-in a cell received: from the user's table, or from the vendor's."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from pyvalid.data.assay import as_text, check_names
from pyvalid.data.formats.delimited import MISSING, TableSource, is_number, looks_numeric, numbers, read_table
from pyvalid.data.rules.names import ERCC, is_ercc
from pyvalid.support.errors import InputError, some

MOLECULES_PER_ATTOMOLE = 602_214.076


def listed_molecules(
    spike_ins: TableSource | Mapping[str, float] | None,
    ercc_table: TableSource | None,
    mix: int | None,
    dilution: float | None,
    volume: float | None,
) -> pd.Series | None:
    """The molecules that the options give, if they give any."""
    if ercc_table is not None:
        if spike_ins is not None:
            raise InputError("Give the spike-ins' molecules with either `spike_ins` or `ercc_table`, not both.")
        return ercc_molecules(ercc_table, mix, dilution, volume)
    if (mix, dilution, volume) != (None, None, None):
        raise InputError("`ercc_mix`, `ercc_dilution` and `ercc_volume` need the vendor's table, as `ercc_table`.")
    return None if spike_ins is None else read_molecules(spike_ins)


def spelt_alike(names: pd.Index) -> pd.Index:
    """The names, with ERCC spike-ins spelt as the vendor spells them."""
    matches = zip(names.tolist(), map(re.compile(ERCC).search, names.tolist()), strict=True)
    return as_text([f"ERCC-{found[1]}" if found else name for name, found in matches])


def read_molecules(source: TableSource | Mapping[str, float]) -> pd.Series:
    """From a table of names and molecules. Among more than two columns, one must have 'molecules' in its name."""
    table = read_table(pd.Series(source) if isinstance(source, Mapping) else source)
    from_file = not isinstance(source, Mapping | pd.Series | pd.DataFrame)
    if from_file and table.shape[1] == 2 and table.columns[0] and is_number(table.columns[1]):  # There is no header.
        table = pd.DataFrame([list(table.columns), *table.to_numpy()], dtype=str)
    headings = as_text(table.columns)
    if (
        headings.str.contains("attomol|concentration", case=False).any()
        and not headings.str.contains("(?i)molecule").any()
    ):
        raise InputError(
            "The spike-in table holds concentrations, not molecules. Give it as `ercc_table`, with `ercc_mix`, "
            "`ercc_dilution` and `ercc_volume`."
        )
    numeric = [at for at in range(table.shape[1]) if _mostly_numbers(table.iloc[:, at])]
    titled = [at for at in numeric if "molecule" in headings[at].lower()]
    amounts = titled or [at for at in numeric if at or headings[at]]
    names = [at for at in range(table.shape[1]) if at not in numeric] or [at for at in numeric if at not in amounts]
    if len(amounts) != 1 or not names:
        raise InputError(
            f"Cannot tell the names and the molecules in the spike-in table, whose columns are {some(headings, 10)}. "
            "Give two columns: each spike-in's name, and its molecules per cell as a plain number."
        )
    names_at = max(names, key=lambda at: is_ercc(as_text(table.iloc[:, at])).sum())
    return _by_name(table.iloc[:, names_at], table.iloc[:, amounts[0]], "the spike-in table")


def ercc_molecules(source: TableSource, mix: int | None, dilution: float | None, volume: float | None) -> pd.Series:
    """From the vendor's concentrations. ``dilution`` is 50000 or 1/50000 alike, and ``volume`` is µl per cell."""
    if mix is None or dilution is None or volume is None:
        unset = [name for name, value in [("mix", mix), ("dilution", dilution), ("volume", volume)] if value is None]
        raise InputError(f"`ercc_table` also needs {' and '.join(f'`ercc_{name}`' for name in unset)}.")
    if not (0 < dilution < np.inf and 0 < volume < np.inf):
        raise InputError(f"`ercc_dilution` and `ercc_volume` must be above 0, not {dilution} and {volume}.")
    table = read_table(source)
    found = [at for at, name in enumerate(table.columns) if re.search(rf"(?i)conc.*mix[ _.]?{mix}(?!\d)", name)]
    names = [at for at in range(table.shape[1]) if is_ercc(as_text(table.iloc[:, at])).any()]
    if not (found and names):
        raise InputError(
            f"The ERCC table needs a column of ERCC IDs and one called 'concentration in Mix {mix}', "
            f"but its columns are {some(table.columns, 10)}."
        )
    attomoles_per_microlitre = _by_name(table.iloc[:, names[0]], table.iloc[:, found[0]], "the ERCC table")
    return attomoles_per_microlitre * MOLECULES_PER_ATTOMOLE * min(dilution, 1 / dilution) * volume


def check_molecules(molecules: pd.Series, place: str) -> None:
    """Refuse amounts that no spike-in can have."""
    bad = molecules[~((molecules > 0) & np.isfinite(molecules))]
    if len(bad):
        raise InputError(
            f"The molecules of {some(bad.index)} in {place} are missing or not above 0 (the first is {bad.iloc[0]:g}). "
            "Give the number of molecules added to each cell."
        )


def _mostly_numbers(column: pd.Series) -> bool:
    present = [text for text in as_text(column) if text not in MISSING]
    return 2 * sum(map(looks_numeric, present)) > len(present)


def _by_name(names: pd.Series, amounts: pd.Series, place: str) -> pd.Series:
    try:
        values = amounts.to_numpy(float, na_value=np.nan) if amounts.dtype.kind in "iuf" else numbers(as_text(amounts))
    except ValueError as error:
        raise InputError(f"{place[0].upper()}{place[1:]} has {error}. Write the amounts like 1234.5.") from None
    molecules = pd.Series(values, index=spelt_alike(as_text(names)))
    check_names(molecules.index, "spike-in", place)
    check_molecules(molecules, place)
    return molecules
