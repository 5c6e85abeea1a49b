"""What ``crosscheck`` found: a table for each block, and the verdicts."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from pyvalid.checks.crosscheck import departures
from pyvalid.checks.crosscheck.agreement import MARGIN_FACTORS, STATISTICS, Differences, block_differences
from pyvalid.checks.crosscheck.comparable import shared_blocks
from pyvalid.checks.verdicts import FALSE_PASS, SMALL_BLOCK, USABLE_ESS, USABLE_SHARE, BlockCheck
from pyvalid.posterior.fit import Fit
from pyvalid.support.errors import some


@dataclass(frozen=True, eq=False, repr=False)
class Crosscheck(BlockCheck):
    """Whether two fits have the same posterior, block by block."""

    fits: tuple[Fit, Fit]
    names: tuple[str, str]
    """What the report calls the fits."""
    blocks: pd.DataFrame
    """One row for each block: its verdict, the reason, and its distances in posterior sds."""
    parameters: Mapping[str, pd.DataFrame]
    """For each block, one row for each parameter."""
    margin: float
    false_alarm: float

    @classmethod
    def of(cls, fits: tuple[Fit, Fit], margin: float, false_alarm: float) -> Self:
        """Half of the false alarms are spent on blocks, and half on single parameters."""
        first, second = (fit.run.engine for fit in fits)
        names = (first, second) if first != second else (f"{first} (first)", f"{second} (second)")
        sizes = {name: fits[0].flat(name).shape[2] for name in shared_blocks(fits)}
        share, blocks, parameters = false_alarm / 2 / len(STATISTICS), {}, {}
        for name in sizes:
            differences = block_differences(fits, name)
            beyond = differences.beyond(2 * margin * MARGIN_FACTORS[:, None], share / sum(sizes.values()))
            parameters[name] = _parameter_table(fits, name, differences, beyond)
            blocks[name] = _judge(parameters[name], differences, margin, share / len(sizes), names)
        table = pd.DataFrame.from_dict(blocks, orient="index").rename_axis("block")
        return cls(fits, names, table, parameters, margin, false_alarm)

    @cached_property
    def known_causes(self) -> list[str]:
        """Each known behaviour of stock BASiCS that matches a block that did not pass, with the genes affected."""
        return departures.explain(*self.fits, self.blocks, self.parameters)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        every = pd.concat(self.parameters, names=["block", "name"])
        order = np.lexsort((-every["mean_difference"].abs().fillna(0) * every["compared"], ~every["differs"]))
        return {"blocks": self.blocks.drop(columns="reason"), "parameters": every.iloc[order]}


def _parameter_table(fits: tuple[Fit, Fit], name: str, differences: Differences, beyond: np.ndarray) -> pd.DataFrame:
    ess = np.array([np.ravel(fit.convergence.ess[name]) for fit in fits])
    compared = (ess >= USABLE_ESS).all(axis=0) & np.isfinite(differences.error + differences.difference).all(axis=0)
    columns = {
        "compared": compared,
        "differs": beyond & compared,
        **{f"{statistic}_difference": row for statistic, row in zip(STATISTICS, differences.difference, strict=True)},
        "mean_error": differences.error[0],
    }
    for what, pair in {"mean": differences.means, "sd": differences.sds, "ess": ess}.items():
        columns |= {f"first_{what}": pair[0], f"second_{what}": pair[1]}
    return pd.DataFrame(columns, index=pd.Index(fits[0].labels(name), name="name"))


def _judge(
    table: pd.DataFrame, differences: Differences, margin: float, level: float, names: tuple[str, str]
) -> dict[str, Any]:
    compared, differing = table["compared"].to_numpy(), table.index[table["differs"]]
    margin *= 1 if len(table) >= SMALL_BLOCK else 2
    row: dict[str, Any] = {"verdict": "inconclusive", "size": len(table), "compared": int(compared.sum())}
    row |= {"differing": len(differing), "margin": margin} | {f"{name}_distance": np.nan for name in STATISTICS}
    if compared.mean() < USABLE_SHARE:
        table["differs"], row["differing"] = False, 0  # the few high ESS estimates of a slow chain are luck
        ess = table[["first_ess", "second_ess"]].fillna(0)
        slower = int((ess >= USABLE_ESS).sum().argmin())
        return row | {
            "reason": f"{names[slower]} has not converged ({(~compared).sum():,} of {len(table):,} have an ESS below "
            f"{USABLE_ESS}; the least is {ess.iloc[:, slower].min():.0f}). That is not a disagreement."
        }

    distance, margins = differences.distance(compared, level, FALSE_PASS), margin * MARGIN_FACTORS
    row |= {f"{name}_distance": value for name, value in zip(STATISTICS, distance.estimate, strict=True)}
    faults = [
        f"the {name.replace('_', ' ')}s are {distance.estimate[index]:.2f} sd apart"
        for index, name in enumerate(STATISTICS)
        if distance.low[index] > margins[index]
    ]
    if len(differing):
        faults.append(f"{len(differing):,} of {len(table):,} differ beyond doubt ({some(differing)})")
    if faults:
        return row | {"verdict": "fail", "reason": f"{'; '.join(faults)}."}
    if not compared.all():
        left_out = f"{(~compared).sum():,} of {len(table):,} ({some(table.index[~compared])})"
        return row | {"reason": f"{left_out} have no draws to compare or an ESS below {USABLE_ESS}. No other differs."}
    if (distance.high < margins).all():
        return row | {"verdict": "pass", "reason": "within the margin."}
    widest = int((distance.high / margins).argmax())
    return row | {
        "reason": f"the {STATISTICS[widest].replace('_', ' ')}s could be from {distance.low[widest]:.2f} to "
        f"{distance.high[widest]:.2f} sd apart, and the margin is {margins[widest]:g}. Longer runs would tell."
    }
