"""The tables of ``reproduce basics-reliability``."""

from dataclasses import dataclass

import pandas as pd

from pyvalid.report.result import Result
from pyvalid.reproductions.basics_reliability.between_runs import spread_table
from pyvalid.reproductions.basics_reliability.claims import claims, theta_table
from pyvalid.reproductions.basics_reliability.experiments import Experiments


@dataclass(frozen=True, eq=False, repr=False)
class ReliabilityStudy(Result):
    experiments: Experiments

    @property
    def claims(self) -> pd.DataFrame:
        """Each claim of the paper, beside our result."""
        return claims(self.experiments)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        found, mixed = self.experiments, self.experiments.contamination
        estimates = {variant: each.estimates.loc[["delta", "mu"]] for variant, each in found.recoveries.items()}
        return {
            "claims": self.claims,
            "theta": theta_table(found),
            "between-runs": spread_table(found.between_runs),
            "estimates": pd.concat(estimates, names=["model"]),
            "table1": mixed.intervals(mixed.questions[0], found.extreme_genes).loc[["delta", "mu"]],
            "calibration": pd.concat({name: each.blocks for name, each in found.calibrations.items()}, names=["model"]),
        }
