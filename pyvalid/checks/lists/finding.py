"""What one question found."""

from dataclasses import dataclass

import pandas as pd

from pyvalid.report.verdict import Verdict, worst


@dataclass(frozen=True, eq=False)
class Finding:
    rows: pd.DataFrame
    """A row for each thing that was judged, such as a test, with its ``verdict`` and the figures that decided it."""
    details: pd.DataFrame
    """The evidence, usually gene by gene."""
    scope: str = ""
    """Which cells it was asked of, if not all."""

    @property
    def verdict(self) -> Verdict:
        return worst(self.rows["verdict"])

    def with_verdict(self, verdict: Verdict) -> pd.DataFrame:
        return self.rows[self.rows["verdict"] == verdict]
