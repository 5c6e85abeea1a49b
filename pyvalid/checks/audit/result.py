"""What ``audit`` found: a table for each block, and the verdicts."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.checks.audit import causes, identities
from pyvalid.checks.audit.scores import BlockScores, Scores
from pyvalid.checks.crosscheck.agreement import Estimates
from pyvalid.checks.verdicts import FALSE_PASS, SMALL_BLOCK, USABLE_ESS, USABLE_SHARE, BlockCheck
from pyvalid.posterior.fit import Fit
from pyvalid.support.threads import map_threads

AVERAGES, LOG_LIKELIHOOD = "block averages", "log likelihood"
DIVERGED = "from trajectories that diverged"
STATISTICS = ("location", "width", "dependence")
# The words for each statistic where it is mostly above 0, mostly below, and either.
_READINGS = [("too high", "too low", "misplaced"), ("too wide", "too narrow", "of the wrong width")]


@dataclass(frozen=True, eq=False, repr=False)
class Audit(BlockCheck):
    """Whether a fit's draws come from its stated posterior, block by block."""

    fit: Fit
    blocks: pd.DataFrame
    """A row for each block, for the blocks' averages and for the log-likelihood."""
    parameters: Mapping[str, pd.DataFrame]
    """For each of those, a row for each parameter that was scored or that is inconsistent."""
    sizes: Mapping[str, int]
    """How many genes, cells and draws were scored."""
    margin: float
    false_alarm: float

    @classmethod
    def of(cls, fit: Fit, scores: Scores, margin: float, false_alarm: float) -> Self:
        """Half of the false alarms are spent on blocks, and half on single parameters."""
        probes = _probes(fit, scores)
        measured = dict(zip(probes, map_threads(lambda each: each[0].estimates(), probes.values()), strict=True))
        tests = np.sum([(len(each.error), each.error.size) for each, _ in measured.values()], axis=0)
        block_level, single_level = false_alarm / 2 / tests
        blocks, parameters = {}, {}
        for name in dict.fromkeys([*fit.model.parameters, *probes]):
            table = pd.DataFrame({"judged": False, "off": False}, index=pd.Index([], dtype=str))
            row: dict[str, Any] = {"verdict": "pass", "reading": "as the other blocks imply"}
            if name in probes:
                (probe, mixed), (estimates, ess) = probes[name], measured[name]
                margins = np.full(estimates.error.shape, 2 * margin)
                margins[0] /= probe.tie() if name in scores.blocks else 1
                table = _parameter_table(estimates, mixed & (ess >= USABLE_ESS), margins, single_level)
                row = _judge(table, estimates, margin, block_level)
            if name in fit.model.parameters:
                table, row = _with_gaps(fit, name, scores.gaps[name], margin, table, row)
            parameters[name] = table.rename_axis("name")
            blocks[name] = row | {"judged": int(table["judged"].sum()), "off": int(table["off"].sum())}
        columns = ["verdict", "reading", "size", "judged", "off", *STATISTICS, "gap"]
        table = pd.DataFrame.from_dict(blocks, orient="index").reindex(columns=columns).rename_axis("block")
        sizes = {f"{unit}s": len(each) for unit, each in scores.sample.items()} | {"draws": scores.log_likelihood.size}
        return cls(fit, table, parameters, sizes, margin, false_alarm)

    @cached_property
    def known_causes(self) -> list[str]:
        """Each known behaviour of stock BASiCS that matches a block that did not pass, with the genes affected."""
        return causes.explain(self.fit, self.blocks, self.parameters)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        every = pd.concat({name: each for name, each in self.parameters.items() if len(each)}, names=["block"])
        size = every.reindex(columns=[*STATISTICS, "gap"]).abs().max(axis=1).fillna(0)
        return {"blocks": self.blocks, "parameters": every.iloc[np.lexsort((-size, ~every["judged"], ~every["off"]))]}


def _probes(fit: Fit, scores: Scores) -> dict[str, tuple[identities.Probe, pd.Series]]:
    """What is tested, each with its labels and whether the chains have mixed there."""
    probes, mixing = {}, {}
    for name, block in scores.blocks.items():
        ess, dims = np.ravel(fit.convergence.ess[name]), fit.model.parameters[name].dims
        if block.positions is None:
            labels = [f"coordinate {at + 1}" for at in range(block.slope.shape[2])]
            mixed = pd.Series(np.nanmin(ess, initial=np.inf) >= USABLE_ESS, labels)
        else:
            mixed = pd.Series(ess >= USABLE_ESS, fit.labels(name)).iloc[block.positions]
        siblings = [
            other
            for key, other in scores.blocks.items()
            if key != name and dims and fit.model.parameters[key].dims == dims and _comparable(block, other)
        ]
        probes[name] = identities.of_block(block, siblings), mixed
        # The identities hold given the other parameters, so those that have not mixed can be left out of the sums.
        if mixed.mean() >= USABLE_SHARE and (summed := mixed & np.isfinite(block.posterior).all(axis=(0, 1))).any():
            mixing[name] = BlockScores._make([*(each[..., summed] for each in block[:-1]), None])
    # A constraint fixes its block's average.
    if free := {name: block for name, block in mixing.items() if (block.slope == 1).all()}:
        probes[AVERAGES] = identities.of_averages(free), pd.Series(True, list(free))
    if observed := [block for block in mixing.values() if block.likelihood.any()]:
        probe = identities.of_log_likelihood(observed, scores.log_likelihood)
        probes[LOG_LIKELIHOOD] = probe, pd.Series(True, [LOG_LIKELIHOOD])
    return probes


def _comparable(block: BlockScores, other: BlockScores) -> bool:
    return block.slope.shape == other.slope.shape and bool(np.isfinite(other.coordinate).all())


def _parameter_table(estimates: Estimates, usable: pd.Series, margins: NDArray, level: float) -> pd.DataFrame:
    judged = usable.to_numpy() & np.isfinite(estimates.error).all(axis=0)
    judged &= judged.mean() >= USABLE_SHARE  # the few high ESS estimates of a slow chain are luck
    columns = {"judged": judged, "off": judged & estimates.beyond(margins, level)}
    for at, name in enumerate(STATISTICS[:2]):
        columns |= {name: estimates.difference[at], f"{name}_error": estimates.error[at]}
    if len(partners := estimates.difference[2:]):
        columns["dependence"] = np.take_along_axis(partners, np.abs(partners).argmax(axis=0)[None], axis=0)[0]
    return pd.DataFrame(columns, usable.index)


def _judge(table: pd.DataFrame, estimates: Estimates, margin: float, level: float) -> dict[str, Any]:
    judged, off = table["judged"].to_numpy(), table["off"].to_numpy()
    row: dict[str, Any] = {"verdict": "inconclusive", "reading": "too poorly mixed to judge", "size": len(table)}
    if not judged.any():
        return row
    distance, limit = estimates.distance(judged, level, FALSE_PASS), margin * (1 if len(table) >= SMALL_BLOCK else 2)
    row |= dict(zip(STATISTICS, [*distance.estimate[:2], max(distance.estimate[2:], default=np.nan)], strict=True))
    if (distance.low > limit).any():
        return row | {"verdict": "fail", "reading": _reading(estimates.difference[:, judged], distance.low)}
    if off.any():
        differences = estimates.difference[:, off]
        return row | {"verdict": "fail", "reading": _reading(differences, np.abs(differences).max(axis=1))}
    if judged.all() and (distance.high < limit).all():
        return row | {"verdict": "pass", "reading": "within the margin"}
    return row | {"reading": "too few to rule out a fault"} if judged.all() else row


def _reading(differences: NDArray, sizes: NDArray) -> str:
    """Words for the largest of the statistics."""
    if (worst := int(sizes.argmax())) >= len(_READINGS):
        return "wrongly correlated"
    upward = (differences[worst] ** 2 * (differences[worst] > 0)).sum() / (differences[worst] ** 2).sum()
    return _READINGS[worst][0 if upward > 0.9 else 1 if upward < 0.1 else 2]


def _with_gaps(
    fit: Fit, name: str, gaps: NDArray, margin: float, table: pd.DataFrame, row: Mapping[str, Any]
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Add what is known of the whole block, sampled or not: whether its draws exist and keep to the model's rules."""
    row, every = {**row, "size": len(gaps), "gap": np.fmax.reduce(gaps)}, pd.Series(gaps, fit.labels(name))
    slow = len(table) and not (fit.convergence.ess[name] >= USABLE_ESS).all()
    if len(broken := every.index[every > margin]):
        reading = "impossible under the model" if np.isinf(gaps).any() else "inconsistent with the model's equations"
        row |= {"verdict": "fail", "reading": reading}
    elif row["verdict"] != "fail" and every.isna().any():
        row |= {"verdict": "inconclusive", "reading": "missing"}
    elif row["verdict"] == "pass" and slow:
        row |= {"verdict": "inconclusive", "reading": "too poorly mixed to judge"}
    elif row["verdict"] == "pass" and np.any(fit.convergence.diverged.get(name, False)):
        row |= {"verdict": "inconclusive", "reading": DIVERGED}
    table = table.reindex(table.index.union(broken, sort=False))
    off = table["off"].eq(True) | table.index.isin(broken)
    return table.assign(judged=table["judged"].eq(True), off=off, gap=every.reindex(table.index)), row
