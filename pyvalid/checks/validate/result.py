"""The result of ``validate``: separate answers to separate questions."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from pyvalid.checks.audit.result import Audit
from pyvalid.checks.summary.result import Summary
from pyvalid.checks.validate.comparisons import Crosschecks
from pyvalid.checks.verdicts import BlockCheck
from pyvalid.posterior.fit import Fit
from pyvalid.report.result import Result
from pyvalid.report.verdict import Verdict, worst


@dataclass(frozen=True, eq=False, repr=False)
class Validation(Result):
    """A fit, with every check that was made of it."""

    fit: Fit
    audit: Audit
    """Of the draws of ``fit`` itself."""
    comparisons: Crosschecks
    checks: Mapping[str, BlockCheck | str]
    """``ppc``, ``sensitivity`` and ``vi``: each one's result, or why it could not be made."""
    example: bool = False
    """Whether the data are the built-in ones."""

    @property
    def sample(self) -> str | None:
        """The size of the random sample that the comparisons refit, or None if they use the fit itself."""
        if (ours := self.comparisons.nuts.fits[0]) is self.fit:
            return None
        genes, cells = zip(ours.counts.matrix.shape, self.fit.counts.matrix.shape, strict=True)
        return "{:,} of {:,} genes in {:,} of {:,} cells".format(*genes, *cells)

    def own_notes(self) -> tuple[str, ...]:
        return self.fit.run.notes

    @cached_property
    def summary(self) -> Summary:
        return self.fit.summary()

    @property
    def block_verdicts(self) -> dict[str, Verdict]:
        """Whether each block has converged and passed the audit.

        The other samplers may fit only a sample of the data, and may mix slowly, so they can only take a pass away.
        """
        return {
            name: "fail" if name in self.comparisons.refuted else worst([mixed, self.audit.blocks.at[name, "verdict"]])
            for name, mixed in self.summary.blocks["verdict"].to_dict().items()
        }

    @property
    def verdict(self) -> Verdict:
        """Has our fit converged to the stated posterior? Neither a misfit nor a fault of BASiCS changes this."""
        return worst([self.summary.verdict, self.audit.verdict, *self.block_verdicts.values()])

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        every = {"audit": self.audit, **self.comparisons.by_name, **self.checks}
        made = {key: check for key, check in every.items() if not isinstance(check, str)}
        return self.summary.tables | {f"{key}-{name}": each for key in made for name, each in made[key].tables.items()}

    def write(self, folder: Path) -> None:
        with ThreadPoolExecutor(1) as pool:  # One waits for the disk while the other draws the figures.
            saved = pool.submit(replace(self.fit, provenance=self.provenance).save, folder / "fit.nc")
            super().write(folder)
            saved.result()
