"""The result of ``validate``: separate answers to separate questions."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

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
    statement: str
    """What the comparisons were made on."""
    comparisons: Crosschecks
    checks: Mapping[str, BlockCheck | str]
    """``ppc``, ``sensitivity`` and ``vi``: each one's result, or why it could not be made."""

    @cached_property
    def summary(self) -> Summary:
        return self.fit.summary()

    @property
    def block_verdicts(self) -> dict[str, Verdict]:
        """Whether each block has converged and is confirmed.

        BASiCS mixes too slowly to confirm every block, so the control against it can only take a pass away.
        """
        nuts, control = self.comparisons.nuts, self.comparisons.control
        refuted = control.with_verdict("fail") if control else []
        return {
            name: "fail" if name in refuted else worst([converged, nuts.blocks.at[name, "verdict"]])
            for name, converged in self.summary.blocks["verdict"].to_dict().items()
        }

    @property
    def verdict(self) -> Verdict:
        """Is our fit converged and correct? Neither a misfit of the model nor a known fault of BASiCS changes this."""
        return worst(self.block_verdicts.values())

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        made = {
            key: check
            for key, check in {**self.comparisons.by_name, **self.checks}.items()
            if not isinstance(check, str)
        }
        return self.summary.tables | {f"{key}-{name}": each for key in made for name, each in made[key].tables.items()}

    def write(self, folder: Path) -> None:
        super().write(folder)
        self.fit.save(folder / "fit.nc")
