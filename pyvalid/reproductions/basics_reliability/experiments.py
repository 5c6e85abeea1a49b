"""The experiments of Li, López-García and Cutillo (2021), as a composition of the four checks."""

from collections.abc import Mapping
from dataclasses import dataclass

from pyvalid.checks.ppc.run import PredictiveCheck
from pyvalid.checks.recovery.result import Recovery
from pyvalid.checks.sbc.result import LEAST_SIMS, Calibration
from pyvalid.checks.sensitivity.result import Sensitivity
from pyvalid.replicates.runner import Replicates

STOCK, PATCHED = "basics", "basics-patched"
VARIANTS = {"no regression": False, "regression": True}
PREPROCESSING = {"whole data sets": False, "empty cells dropped": True}


@dataclass(frozen=True)
class Size:
    data_sets: int
    """For comparing point estimates, which the paper leaves open."""
    replicates: int
    contamination_replicates: int
    sims: int
    r_sims: int = LEAST_SIMS
    """For each calibration that ``with_r`` adds. R is slow, and the fewest that can pass are enough."""
    refitted: int = 4
    """Data sets that are each fitted twice, to see how far runs differ."""


FULL, QUICK = Size(20, 100, 200, 100), Size(3, 3, 3, LEAST_SIMS, LEAST_SIMS, 2)


@dataclass(frozen=True, eq=False)
class Experiments:
    engine: str
    size: Size
    recoveries: Mapping[str, Recovery]
    predictions: Mapping[str, PredictiveCheck]
    """Each variant's check on its own data, compared with the other variant's fit of those data."""
    contamination: Sensitivity
    calibrations: Mapping[str, Calibration]
    """By variant, with the paper's preprocessing."""
    theta: Mapping[tuple[str, str], Calibration]
    """The model without regression, by engine and preprocessing."""
    between_runs: Mapping[tuple[str, str], Replicates]
    """Two runs on each of some data sets, by engine and variant."""

    @property
    def extreme_genes(self) -> list[str]:
        """The two genes whose delta the contamination moves most, then the two that it moves least."""
        ranked = self.contamination.genes.xs("delta", level="block").index
        return [*ranked[:2], *ranked[-2:]]
