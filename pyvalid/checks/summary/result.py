"""A fit's estimates and diagnostics, as tables."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from pyvalid.checks.verdicts import BlockCheck
from pyvalid.posterior.fit import Fit
from pyvalid.posterior.summaries import block_table
from pyvalid.report.verdict import Verdict


@dataclass(frozen=True, eq=False, repr=False)
class Summary(BlockCheck):
    """``summary["mu"]`` is the table of one block, and ``blocks`` has a row of diagnostics for each."""

    fit: Fit
    prob: float

    def __getitem__(self, name: str) -> pd.DataFrame:
        return self._estimates[name]

    @cached_property
    def _estimates(self) -> dict[str, pd.DataFrame]:
        return {name: block_table(self.fit, name, self.prob) for name in self.fit.model.parameters}

    @cached_property
    def blocks(self) -> pd.DataFrame:
        table = self.fit.convergence.table()
        return table.assign(verdict=table["unconverged"].map(lambda short: "inconclusive" if short else "pass"))

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {"convergence": self.fit.convergence.table()} | self._estimates

    @property
    def verdict(self) -> Verdict:
        """Chains that have not converged show too little, not that something is wrong."""
        return "pass" if self.fit.converged else "inconclusive"
