"""What every result can do."""

from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import pandas as pd

from pyvalid.report import contents
from pyvalid.report.charts import Chart
from pyvalid.report.page import Page, Table
from pyvalid.support import progress
from pyvalid.support.files import PathLike, writing
from pyvalid.support.provenance import Provenance, Recorded

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result(Recorded):
    """Anything that a command reports. It can be printed, plotted, saved and shown in a notebook.

    A feature's result holds its tables and decides its verdict. The module ``page`` beside it words and draws them,
    and is loaded only when a page is wanted. A result from outside the package overrides ``page`` instead.
    """

    def page(self) -> Page:
        """What the report says."""
        return self._page_module().page(self)

    def whole_provenance(self) -> Provenance:
        """Its provenance as it is written out, also if it was not made by a public function."""
        made = self.provenance or Provenance()
        notes = dict.fromkeys(map(progress.respell, [*made.notes, *self.own_notes()]))
        return replace(made, notes=(*notes,))

    def _recorded_page(self) -> Page:
        page = self.page()
        return replace(page, methods=page.methods or self.methods_paragraph, provenance=self.whole_provenance())

    @property
    def methods_paragraph(self) -> str:
        """A paragraph for a paper, from the function of that name in ``page``. The report lists the works it cites."""
        words = getattr(self._page_module(), "methods", None) if type(self).page is Result.page else None
        return f"{words(self)} The software was pyvalid {self.whole_provenance().version}." if words else ""

    def _page_module(self) -> ModuleType:
        ours = next(kind for kind in type(self).__mro__ if kind.__module__.startswith("pyvalid."))
        return import_module(f"{ours.__module__.rpartition('.')[0]}.page")

    def write(self, folder: Path) -> None:
        """Fill an existing folder. A result with further files of its own extends this."""
        self._recorded_page().write(folder)

    def save(self, folder: PathLike, *, force: bool = False) -> Path:
        """Write ``report.html``, ``summary.json``, CSV tables and figures. Give the path of the page.

        With ``force``, the tables and figures of an earlier report there go too, unless they have been edited.
        """
        inputs = {each["name"] for each in self.whole_provenance().inputs}
        with writing(folder, force=force, folder=True) as draft:
            self.write(draft)
            stale = contents.left_over(Path(folder).expanduser(), keep=inputs | contents.record(draft))
        for path in stale:
            with suppress(OSError):  # The new report is whole, and its summary.json says which files are its own.
                path.unlink()
        return Path(folder) / "report.html"

    def plot(self, name: str | None = None) -> "Figure":
        """The figure of that name (as in the report's file names), or the first."""
        pictures = self.page().pictures
        if (chosen := name or next(iter(pictures), None)) not in pictures:
            raise KeyError(f"There is no figure {name!r}. The figures are: {', '.join(pictures) or 'none'}.")
        drawn = pictures[chosen].titled()
        return drawn.figure() if isinstance(drawn, Chart) else drawn

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The report's tables, by file name. The package's own results give them without building a page."""
        return {table.name: table.frame for table in self.page().parts(Table)}

    def __repr__(self) -> str:
        return str(self.page())

    def _repr_html_(self) -> str:
        return self._recorded_page().render("notebook.html")
