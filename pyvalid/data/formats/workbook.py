"""The sheets of an Excel workbook, as rows of text."""

import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from pyvalid.support.errors import InputError, some

ENDINGS = (".xlsx", ".xlsm")
_FIRST_ROWS = 50


@contextmanager
def open_sheet(path: Path, name: str | None) -> Iterator[Iterator[list[str]]]:
    """The rows of the named sheet, or of the only visible one that holds a table. Formulas give their values."""
    from openpyxl import load_workbook

    try:
        # openpyxl's warnings are about styles and extensions that it drops.
        with warnings.catch_warnings(action="ignore"), closing(load_workbook(path, True, data_only=True)) as book:
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # Some programs write a wrong size.
            sheets = {sheet.title: sheet for sheet in book.worksheets}
            shown = [title for title, sheet in sheets.items() if sheet.sheet_state == "visible" and _has_table(sheet)]
            if name is None and len(shown) > 1:
                raise InputError(
                    f"{path} has tables on several sheets: {some(shown, 20)}. Choose that of the counts with `layer`. "
                    "A table of cells or spike-ins needs a file of its own."
                )
            if name is not None and name not in sheets:
                raise InputError(f"{path} has no sheet called {name!r}. Choose one of {some(sheets, 20)} with `layer`.")
            rows = sheets[name or [*shown, *sheets][0]].values
            yield (["" if value is None else str(value) for value in row] for row in rows)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on the errors of the zip and XML libraries.
        raise InputError(f"Cannot read {path} as a spreadsheet. It may be cut short or encrypted ({error}).") from error


def _has_table(sheet: Any) -> bool:
    """Whether two of the first rows have two values each, which a page of notes does not."""
    return sum(sum(value is not None for value in row) > 1 for row in islice(sheet.values, _FIRST_ROWS)) > 1
