"""``crosscheck``: do two fits of the same data and priors have the same posterior?"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyvalid.checks.crosscheck import departures, figures
from pyvalid.checks.crosscheck.agreement import MARGIN_FACTORS, STATISTICS, Differences, block_differences
from pyvalid.checks.crosscheck.comparable import require_same_posterior
from pyvalid.checks.verdicts import FALSE_ALARM, FALSE_PASS, USABLE_ESS, USABLE_SHARE, BlockCheck, check_false_alarm
from pyvalid.posterior.fit import Fit, load_fit
from pyvalid.report.page import Page, Picture, Section, Table
from pyvalid.report.verdict import Verdict
from pyvalid.support.errors import InputError, some
from pyvalid.support.files import PathLike

MARGIN = 0.15
# One parameter has twice the margin, as does a block too small to average over.
SMALL_BLOCK = 20


@dataclass(frozen=True, eq=False, repr=False)
class Crosscheck(BlockCheck):
    fits: tuple[Fit, Fit]
    blocks: pd.DataFrame
    """One row for each block: its verdict, the reason, and its distances in posterior sds."""
    parameters: Mapping[str, pd.DataFrame]
    """For each block, one row for each parameter."""
    margin: float
    false_alarm: float

    @property
    def names(self) -> tuple[str, str]:
        return _names(*self.fits)

    @property
    def headline(self) -> str:
        first, second = self.names
        phrases: dict[Verdict, str] = {"fail": "differ in", "pass": "agree on", "inconclusive": "cannot be compared on"}
        if self.verdict == "pass":
            return f"{first} and {second} agree on every parameter."
        found = [
            f"{text} {', '.join(names)}" for verdict, text in phrases.items() if (names := self.with_verdict(verdict))
        ]
        return f"{first} and {second} {'; they '.join(found)}."

    @property
    def known_causes(self) -> list[str]:
        """Each known behaviour of stock BASiCS that matches a block that did not pass, with the genes affected."""
        return departures.explain(*self.fits, self.blocks, self.parameters)

    def section(self, title: str = "Agreement") -> Section:
        """The comparison as one part of a page."""
        method = (
            "A distance is the root-mean-square difference over a block, in posterior sds, after taking "
            f"off Monte Carlo error. The margin is {self.margin:g} for means and sds, and twice that for tails, for "
            f"blocks of under {SMALL_BLOCK} and for single parameters. Fits within it fail at most "
            f"{self.false_alarm:.1%} of the time. Positive parameters are compared on the log scale."
        )
        reasons = [f"{name}: {row.reason}" for name, row in self.blocks.iterrows() if row.verdict != "pass"]
        every = pd.concat(self.parameters, names=["block", "name"])
        every = every.iloc[
            np.lexsort((-every["mean_difference"].abs().fillna(0) * every["compared"], ~every["differs"]))
        ]
        engines = self.fits[0].run.engine, self.fits[1].run.engine
        return Section(
            title,
            [
                self.headline,
                *reasons,
                *self.known_causes,
                Table("blocks", method, self.blocks.drop(columns="reason")),
                Picture(
                    "differences",
                    "Each parameter's difference in posterior mean. Dashed lines are a single parameter's margin.",
                    lambda: figures.differences(self.parameters, self.fits[0], self.names, 2 * self.margin),
                ),
                Picture(
                    "marginals",
                    "The two posteriors of the parameter whose means differ most in each block.",
                    lambda: figures.marginals(self.parameters, self.fits, self.names, engines),
                ),
                Table("parameters", "Every parameter, largest difference first (first fit less second).", every),
            ],
            self.verdict,
        )

    @property
    def advice(self) -> str:
        advice = {
            "pass": "Either fit can be used.",
            "fail": "At least one fit is wrong for those parameters, so rely on neither for them yet. A "
            "third engine, such as nuts, can tell which.",
            "inconclusive": "This is not a disagreement. Run the fit with the lower ESS for longer, and compare again.",
        }
        return " ".join([advice[self.verdict], *self.known_causes])

    def page(self) -> Page:
        first, second = (fit.facts() for fit in self.fits)
        summary = {"fits": self.names, "known_causes": self.known_causes, "margin": self.margin}
        return self.as_page("Cross-check of two posteriors", first + second[1:], self.fits[0].model, **summary)


def crosscheck(
    first: Fit | PathLike, second: Fit | PathLike, *, margin: float = MARGIN, false_alarm: float = FALSE_ALARM
) -> Crosscheck:
    """Compare the mean, the sd and both 5% tails of every parameter.

    A block fails if it, or any one parameter, is beyond its margin (in posterior sds) at ``false_alarm`` over all the
    tests. It passes if it is shown to be within the margin. Otherwise it is inconclusive.
    """
    check_false_alarm(false_alarm)
    if not 0 < margin < np.inf:
        raise InputError(f"The margin must be a number above 0, not {margin}.")
    fits = load_fit(first), load_fit(second)
    require_same_posterior(*fits)
    names = list(fits[0].model.parameters)
    # Half of the false alarms are spent on blocks, and half on single parameters.
    block_level = false_alarm / 2 / len(STATISTICS) / len(names)
    single_level = false_alarm / 2 / len(STATISTICS) / sum(fits[0].flat(name).shape[2] for name in names)
    blocks, parameters = {}, {}
    for name in names:
        differences = block_differences(fits, name)
        parameters[name] = _parameter_table(fits, name, differences, differences.beyond(2 * margin, single_level))
        blocks[name] = _judge(parameters[name], differences, margin, block_level, _names(*fits))
    table = pd.DataFrame.from_dict(blocks, orient="index").rename_axis("block")
    return Crosscheck(fits, table, parameters, margin, false_alarm)


def _names(first: Fit, second: Fit) -> tuple[str, str]:
    a, b = first.run.engine, second.run.engine
    return (a, b) if a != b else (f"{a} (first)", f"{b} (second)")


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
