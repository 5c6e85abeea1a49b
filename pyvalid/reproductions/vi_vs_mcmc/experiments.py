"""The runs behind ``reproduce vi-vs-mcmc``: one data set, fitted as the paper did and in the ways that explain it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from pyvalid.analysis.perturb.result import DoseResponses
from pyvalid.analysis.perturb.run import perturb
from pyvalid.checks import FALSE_ALARM
from pyvalid.checks.crosscheck import MARGIN
from pyvalid.checks.vi.comparison import ViComparison
from pyvalid.engines.doses import fit_doses
from pyvalid.engines.settings import Settings
from pyvalid.models.perturbation.generator import DoseSimulation, simulate_doses
from pyvalid.models.perturbation.model import Perturbation
from pyvalid.models.perturbation.responses import PAPER_RESPONSES
from pyvalid.posterior.fit import Fit
from pyvalid.posterior.summaries import block_table

PAPER_NUTS, PAPER_VI, REFERENCE = "paper: NUTS", "paper: VI", "paper's posterior, our NUTS"
FEASIBLE, UNIFORM = "paper: VI from feasible", "paper: VI from uniform"
NO_FLOOR, TRUE_LIBRARY, BOTH = "paper: NUTS, no floor", "paper: NUTS, true libraries", "true libraries, our NUTS"
ESTIMATED, GIVEN = "defaults", "defaults with --library"
_REFERENCE_DRAWS = 400
_SETTLED_BETA = 0.25
_INITS = ("median", "uniform", "feasible")
# A fit has lost a switch if its median for gamma is further than this from the truth.
LOST = 0.15
# The paper stops VI after the first number of steps. Going on to the second shows which starts were merely slow.
PAPER_STEPS, MORE_STEPS = 2_000, 10_000
ARRIVED, MOVING, STUCK = "arrived", "still moving", "lost"
_TRACED_STEPS = (1, 100, 200, 400, 700, 1_000, 1_500, PAPER_STEPS, 3_000, 5_000, MORE_STEPS)


@dataclass(frozen=True, eq=False)
class DefaultRuns:
    simulation: DoseSimulation
    results: dict[str, DoseResponses]

    @classmethod
    def of(cls, seed: int, jobs: int | None) -> Self:
        simulation = simulate_doses(seed=seed)
        results = {
            name: perturb(simulation.counts, dose="dose", library=library, seed=seed, jobs=jobs, progress=False)
            for name, library in {ESTIMATED: None, GIVEN: "library"}.items()
        }
        return cls(simulation, results)


@dataclass(frozen=True, eq=False)
class PaperRuns:
    simulation: DoseSimulation
    settings: Settings
    comparisons: dict[str, ViComparison]
    """For each model, the paper's VI on every gene, against our NUTS, as its own may be trapped."""
    switches: dict[str, Fit]
    """The Switch model in each of several ways. All hold the true switch genes, and some the others too."""
    starts: pd.DataFrame
    """What became of VI on each switch gene (rows) from each kind of start (columns)."""

    @classmethod
    def of(cls, seed: int, jobs: int | None) -> Self:
        simulation, settings = simulate_doses(seed=seed), Settings(seed=seed, jobs=jobs)
        comparisons = {name: _compare(simulation, name, settings) for name in PAPER_RESPONSES}
        paper = Perturbation("switch", preset="paper")
        known, unfloored = replace(paper, library="library"), replace(paper, priors={"floor": 1e-6})
        short, long = (
            {init: _fit_switches(simulation, paper, replace(settings, init=init, steps=steps), "vi") for init in _INITS}
            for steps in (PAPER_STEPS, MORE_STEPS)
        )
        starts = {init: outcomes(*(against_truth(each[init], simulation) for each in (short, long))) for init in _INITS}
        switches = {
            PAPER_NUTS: fit_doses(paper.resolve(simulation.counts), simulation.counts, settings, "nuts", as_paper=True),
            PAPER_VI: comparisons["switch"].vi,
            FEASIBLE: short["feasible"],
            UNIFORM: short["uniform"],
            NO_FLOOR: _fit_switches(simulation, unfloored, settings, "nuts"),
            TRUE_LIBRARY: _fit_switches(simulation, known, settings, "nuts"),
            REFERENCE: _fit_switches(simulation, paper, settings, "nuts", as_paper=False),
            BOTH: _fit_switches(simulation, known, settings, "nuts", as_paper=False),
        }
        return cls(simulation, settings, comparisons, switches, pd.DataFrame(starts))

    def paths(self) -> dict[str, pd.DataFrame]:
        """For two ways to start, VI's mean of beta for each switch gene (columns) after each number of steps."""

        def after(init: str, steps: int) -> pd.Series:
            settings = replace(self.settings, init=init, steps=steps, draws=50)
            fit = _fit_switches(self.simulation, Perturbation("switch", preset="paper"), settings, "vi")
            return block_table(fit, "beta")["mean"]

        return {
            init: pd.DataFrame({steps: after(init, steps) for steps in _TRACED_STEPS}).T
            for init in ("median", "uniform")
        }


def _compare(simulation: DoseSimulation, response: str, settings: Settings) -> ViComparison:
    model = Perturbation(response, preset="paper").resolve(simulation.counts)
    mcmc = fit_doses(model, simulation.counts, replace(settings, draws=_REFERENCE_DRAWS), "nuts", as_paper=False)
    return ViComparison.of(
        mcmc, fit_doses(model, simulation.counts, settings, "vi", as_paper=True), MARGIN, FALSE_ALARM
    )


def _fit_switches(
    simulation: DoseSimulation, model: Perturbation, settings: Settings, engine: str, *, as_paper: bool = True
) -> Fit:
    genes = np.flatnonzero(simulation.truth["model"] == "switch")
    model, counts = model.resolve(simulation.counts).select(genes), simulation.counts.select(genes=genes)
    return fit_doses(model, counts, settings, engine, as_paper=as_paper)


def outcomes(early: pd.DataFrame, late: pd.DataFrame) -> pd.Series:
    """Sort starts by ``against_truth`` after the paper's steps and after more.

    One has arrived if its switch is found and its beta stays put afterwards. Otherwise it is still moving if its switch
    is found later, or has at least come a third of the way.
    """
    before, after = ((table["gamma"] - table["true_gamma"]).abs() for table in (early, late))
    arrived = (before <= LOST) & ((late["beta"] - early["beta"]).abs() < _SETTLED_BETA)
    moving = (after <= LOST) | (after < 2 / 3 * before)
    return pd.Series(np.select([arrived, moving], [ARRIVED, MOVING], STUCK), early.index)


def against_truth(fit: Fit, simulation: DoseSimulation) -> pd.DataFrame:
    """A row for each gene that truly follows the fit's model: its medians, and whether each 89% interval covers."""
    truth = simulation.truth[simulation.truth["model"] == fit.model.describe()["response"]]
    table = truth[["kind"]].copy()
    for name in {"beta", "gamma"} & fit.model.parameters.keys():
        found = block_table(fit, name).loc[truth.index]
        table[name], table[f"true_{name}"] = found["median"], truth[name]
        table[f"{name}_covered"] = truth[name].between(found["hdi_low"], found["hdi_high"])
    return table
