"""One VI fit against one MCMC fit: by parameter, by block and by gene."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from pyvalid.checks.crosscheck.agreement import Differences, block_differences
from pyvalid.checks.verdicts import FALSE_PASS, SMALL_BLOCK, USABLE_ESS, USABLE_SHARE, main_blocks
from pyvalid.checks.vi.correlations import AVERAGES, compare_correlations
from pyvalid.posterior.fit import Fit
from pyvalid.posterior.importance import gene_k_hat
from pyvalid.report.verdict import Verdict, worst

QUANTITIES = ("estimate", "uncertainty")
# A block may have this share of exceptions, which the tables name.
MOST_EXCEPTIONS = 0.05
_CALL = 0.95
_UNJUDGED = "not judged (MCMC has not converged, or draws are missing or constant)"
DIVERGED = "not shown to be safe (MCMC diverged)"
STATES = ("safe", "unclear", "unsafe")


@dataclass(frozen=True, eq=False)
class ViComparison:
    """The tables and verdicts of one model."""

    mcmc: Fit
    vi: Fit
    parameters: dict[str, pd.DataFrame]
    """For each block, a row for each parameter. Its ``estimate`` and ``uncertainty`` are safe, unsafe or unclear."""
    blocks: pd.DataFrame
    correlations: pd.DataFrame

    @classmethod
    def of(cls, mcmc: Fit, vi: Fit, margin: float, false_alarm: float) -> Self:
        """A third of the false alarms each go to blocks, to single parameters and to correlations."""
        names, share = list(mcmc.model.parameters), false_alarm / 3 / len(QUANTITIES)
        single_level = share / sum(mcmc.flat(name).shape[2] for name in names)
        parameters, blocks = {}, {}
        for name in names:
            differences = _in_mcmc_sds(block_differences((vi, mcmc), name))
            usable = np.ravel(mcmc.convergence.ess[name] >= USABLE_ESS) & np.isfinite(differences.error[:2]).all(axis=0)
            usable &= usable.mean() >= USABLE_SHARE or mcmc.model.parameters[name].dims == ("gene",)
            table = _parameter_table(differences, usable, 2 * margin, single_level)
            # Chains that diverged may have missed the very tail that VI misses, so agreement with them shows nothing.
            diverged = np.ravel(mcmc.convergence.diverged.get(name, np.zeros_like(usable)))
            table.loc[diverged, list(QUANTITIES)] = table.loc[diverged, list(QUANTITIES)].replace("safe", "unclear")
            parameters[name] = table.set_axis(pd.Index(mcmc.labels(name), name="name"))
            blocks[name] = _judge(table, differences, usable, diverged.any(), margin, share / len(names))
        correlations = compare_correlations(mcmc, vi, false_alarm / 3)
        main = main_blocks(mcmc.model.parameters)
        own = correlations["first"].isin(main) & ((correlations["name"] != AVERAGES) | (main == names))
        for name, pairs in {"correlations": correlations[own], "other correlations": correlations[~own]}.items():
            if len(pairs):
                blocks[name] = _judge_correlations(pairs)
        table = pd.DataFrame.from_dict(blocks, "index").rename_axis("block")
        return cls(
            mcmc, vi, parameters, table.assign(in_verdict=table.index.isin([*main, "correlations"])), correlations
        )

    @property
    def gene_blocks(self) -> list[str]:
        return [name for name, block in self.mcmc.model.parameters.items() if block.dims == ("gene",)]

    @cached_property
    def genes(self) -> pd.DataFrame:
        """A row for each gene, which is as safe as the least safe of its parameters."""
        tables = {name: self.parameters[name] for name in self.gene_blocks}
        table = pd.DataFrame("unclear", index=self.mcmc.counts.genes, columns=["vi", *QUANTITIES])
        if tables:
            ranks = np.max([each[list(QUANTITIES)].map(STATES.index) for each in tables.values()], axis=0)
            table[:] = np.array(STATES)[np.column_stack([ranks.max(axis=1), ranks])]
        table["k_hat"] = gene_k_hat(self.vi)
        for name, each in tables.items():
            table[[f"{name}_shift", f"{name}_sd_ratio"]] = each[["shift", "sd_ratio"]].to_numpy()
        return table

    @cached_property
    def decisions(self) -> pd.DataFrame:
        """For each signed quantity of the genes, how many each fit calls above or below 0 with 95% probability."""
        rows = {}
        for name in self.gene_blocks:
            if self.mcmc.model.parameters[name].positive:
                continue
            shares = [(fit.flat(name) > 0).mean(axis=(0, 1)) for fit in (self.mcmc, self.vi)]
            if (shares[0] == 1).all():
                continue
            for side, sided in {"above": shares, "below": [1 - share for share in shares]}.items():
                exact, approximate = (share >= _CALL for share in sided)
                both, only = exact & approximate, exact ^ approximate
                rows[f"{name} {side} 0"] = [both.sum(), (only & exact).sum(), (only & approximate).sum()]
        return pd.DataFrame.from_dict(rows, "index", columns=["both", "mcmc_only", "vi_only"]).rename_axis("call")


def _in_mcmc_sds(differences: Differences) -> Differences:
    scale = np.ones_like(differences.difference)
    with np.errstate(invalid="ignore", divide="ignore"):
        scale[0] = np.sqrt((differences.sds**2).mean(axis=0)) / differences.sds[1]
        scale[0, differences.error[0] == 0] = 1
        return replace(differences, difference=differences.difference * scale, error=differences.error * scale)


def _parameter_table(differences: Differences, usable: NDArray, margin: float, level: float) -> pd.DataFrame:
    size, error, degrees = np.abs(differences.difference[:2]), differences.error[:2], differences.degrees[:2]
    with np.errstate(invalid="ignore"):
        unsafe = usable & (size + special.stdtrit(degrees, level / 2) * error > margin)
        safe = usable & (size - special.stdtrit(degrees, FALSE_PASS) * error < margin)
    columns = dict(zip(QUANTITIES, np.select([unsafe, safe], ["unsafe", "safe"], "unclear"), strict=True))
    columns |= {"shift": differences.difference[0], "sd_ratio": np.exp(differences.difference[1])}
    for what, (approximate, exact) in {"mean": differences.means, "sd": differences.sds}.items():
        columns |= {f"mcmc_{what}": exact, f"vi_{what}": approximate}
    return pd.DataFrame(columns)


def _judge(
    table: pd.DataFrame, differences: Differences, usable: NDArray, diverged: bool, margin: float, level: float
) -> dict[str, Any]:
    verdicts: dict[str, Verdict] = dict.fromkeys(QUANTITIES, "inconclusive")
    figures = {"size": len(table), "unsafe": int((table[list(QUANTITIES)] == "unsafe").any(axis=1).sum())}
    if usable.mean() < USABLE_SHARE:
        return {"verdict": "inconclusive", "reading": _UNJUDGED, **verdicts, **figures}
    with np.errstate(invalid="ignore"):
        distance = differences.distance(usable, level, FALSE_PASS)
    margin *= 1 if len(table) >= SMALL_BLOCK else 2
    for at, quantity in enumerate(QUANTITIES):
        if distance.low[at] > margin or (table[quantity] == "unsafe").mean() > MOST_EXCEPTIONS:
            verdicts[quantity] = "fail"
        elif distance.high[at] < margin and usable.all() and not diverged:
            verdicts[quantity] = "pass"
    ratios = table["sd_ratio"][usable]
    width = "narrow" if np.log(ratios).mean() < 0 else "wide"
    if verdicts["estimate"] == "fail":
        reading = f"biased and too {width}" if verdicts["uncertainty"] == "fail" else "biased"
    elif verdicts["uncertainty"] == "fail":
        reading = f"too {width}" + (", with safe estimates," if verdicts["estimate"] == "pass" else "")
    elif not usable.all():
        reading = f"partly {_UNJUDGED}"
    elif diverged:
        reading = DIVERGED
    else:
        reading = "safe" if worst(verdicts.values()) == "pass" else "too near the margin to judge"
    measured = {"shift": distance.estimate[0], "sd_ratio": ratios.median(), "least_sd_ratio": ratios.min()}
    return {"verdict": worst(verdicts.values()), "reading": reading.rstrip(","), **verdicts, **figures, **measured}


def _judge_correlations(table: pd.DataFrame) -> dict[str, Any]:
    kinds = (table["first"] + " with " + table["second"]).where(table["name"] != AVERAGES, AVERAGES)
    figures = {"size": len(table), "unsafe": int(table["missed"].sum())}
    if (table["missed"].groupby(kinds).mean() > MOST_EXCEPTIONS).any():
        return {"verdict": "fail", "reading": f"wrong in {figures['unsafe']:,} of {len(table):,} pairs", **figures}
    if (untested := table["p_missed"].isna()).any():
        return {"verdict": "inconclusive", "reading": _UNJUDGED if untested.all() else f"partly {_UNJUDGED}", **figures}
    return {"verdict": "pass", "reading": "safe", **figures}
