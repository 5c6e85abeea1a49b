"""What the report of ``compare`` says about sets of genes. Without a table of them it says nothing."""

import pandas as pd

from pyvalid.analysis.calls.changes import QUANTITIES
from pyvalid.analysis.calls.efdr import NO_CALL, NOT_TESTED
from pyvalid.analysis.sets import LEAST_FOLD
from pyvalid.report.page import Section, Table
from pyvalid.support.wording import amount

_METHOD = (
    "Each sample gives each set one score, the average over its genes, and the subjects are the replicates. So genes "
    "that rise and fall together do not count as separate evidence. Changes are relative to the genes that do not "
    f"change, and must exceed {LEAST_FOLD:g}-fold."
)
METHODS = (
    "Each set of genes was scored in each sample and tested by t tests with the subjects as replicates, and the "
    "p-values were adjusted for the false discovery rate (Benjamini and Hochberg 1995)."
)
_CAPTION = (
    "The average change of each set's genes, with its 95% interval, and the genes that lead it. p_adjusted allows for "
    "all the rows of this table."
)


def finding(sets: pd.DataFrame | None) -> str:
    if sets is None:
        return ""
    tested, called = sets[sets["call"] != NOT_TESTED], sets[~sets["call"].isin([NO_CALL, NOT_TESTED])]
    listed = [f"{name} ({QUANTITIES[row['test']].title} {row['call']})" for name, row in called.iterrows()]
    count = f"{called.index.nunique():,} of {amount(tested.index.nunique(), 'set')} of genes"
    return f"Called {count}" + (f", most surely {listed[0]}." if listed else ".")


def sections(sets: pd.DataFrame | None) -> list[Section]:
    return [] if sets is None else [Section("Sets of genes", [_METHOD, Table("sets", _CAPTION, sets)])]
