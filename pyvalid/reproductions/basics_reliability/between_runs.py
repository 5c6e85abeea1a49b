"""The paper's Fig 3 finds that delta's median varies more between runs under regression. This looks for the cause.

Stock BASiCS stops refreshing the regression's design matrix after burn-in, so each run has a target of its own.
``basics-patched`` runs the same compiled steps with a current matrix, which makes it the control.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyvalid.checks.repeats import Fitter
from pyvalid.data.filters import filter_as_paper
from pyvalid.models.basics.model import Basics
from pyvalid.models.simulation import simulate
from pyvalid.replicates.runner import Replicates, replicate

# The paper simulates its trend with beta ~ Normal(0, sigma2) and sigma2 = 0.5. These priors all but fix it there.
_PAPER_TREND = {"s2_beta": 1.0, "a_sigma2": 2e6, "b_sigma2": 1e6}
# The Monte Carlo error of a normal posterior's median is this many sds, over the square root of the ESS.
_MEDIAN_ERROR = np.sqrt(np.pi / 2)


@dataclass(frozen=True)
class _TwoRuns:
    """Fit a new data set twice, and keep the mean squares over its genes."""

    fitter: Fitter
    regression: bool

    def __call__(self, index: int, rng: np.random.Generator) -> dict[str, Any]:
        paper: dict[str, Any] = {"preset": "paper", "regression": self.regression}
        drawn = simulate(**paper, priors=_PAPER_TREND if self.regression else None, seed=int(rng.integers(2**31)))
        counts = filter_as_paper(drawn.counts).counts
        model = Basics.from_options(spikes=True, **paper).resolve(counts)
        fits = [self.fitter.fit(model, counts, rng) for _ in range(2)]
        first, second = (np.log(np.concatenate(fit.flat("delta"))) for fit in fits)
        variance = (np.median(first, axis=0) - np.median(second, axis=0)) ** 2 / 2
        return {
            "log_spread": np.nanmean(variance),
            "spread_sd": np.nanmean(2 * variance / (first.var(axis=0) + second.var(axis=0))),
            "monte_carlo_sd": np.nanmean([_MEDIAN_ERROR**2 / fit.convergence.ess["delta"] for fit in fits]),
        }


def run_twice(engine: str, regression: bool, data_sets: int, options: dict[str, Any]) -> Replicates:
    """``options`` are RepeatOptions. Every engine gets the same data sets."""
    fitter, placement = Fitter.from_options(engine, options)
    identity = {"study": "between runs", "regression": regression, **fitter.identity()}
    task, seed = _TwoRuns(fitter, regression), fitter.settings.seed
    return replicate(task, data_sets, seed=seed, identity=identity, label="two runs", placement=placement)


def spread_table(runs: Mapping[tuple[str, str], Replicates]) -> pd.DataFrame:
    """How far delta's median moves between runs, as a root mean square over genes and data sets.

    ``log_spread`` is the sd of its log, and ``least`` and ``most`` the range of that over the data sets. ``spread_sd``
    is the same in posterior sds, and ``monte_carlo_sd`` what the runs' ESS would lead one to expect.
    """
    rows = {}
    for key, each in runs.items():
        by_data_set = np.sqrt(each.stack("log_spread"))
        row = {name: np.sqrt(each.stack(name).mean()) for name in ("log_spread", "spread_sd", "monte_carlo_sd")}
        rows[key] = {"data_sets": len(by_data_set), **row, "least": by_data_set.min(), "most": by_data_set.max()}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["engine", "model"])
