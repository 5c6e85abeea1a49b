"""The tables of ``reproduce vi-vs-mcmc``, over all its data sets, and the paper's claims beside them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pyvalid.checks import FALSE_ALARM
from pyvalid.models.perturbation.responses import PAPER_RESPONSES
from pyvalid.report.result import Result
from pyvalid.studies.vi_vs_mcmc import experiments as ways
from pyvalid.studies.vi_vs_mcmc.experiments import DefaultRuns, PaperRuns, against_truth

# A fit has lost a switch if its median for gamma is further than this from the truth.
LOST = 0.15


@dataclass(frozen=True, eq=False, repr=False)
class ViStudy(Result):
    papers: Sequence[PaperRuns]
    defaults: Sequence[DefaultRuns]
    paths: dict[str, pd.DataFrame]
    """VI's progress on the first data set, from ``PaperRuns.paths``."""

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {name: getattr(self, name) for name in ("claims", "causes", "confusion", "recovery", "correlations")}

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """Genes by their true kind and the model that ``perturb`` chose."""
        rows = [
            pd.DataFrame({"way": way, "kind": run.simulation.truth["kind"], "chosen": result.genes["best_model"]})
            for run in self.defaults
            for way, result in run.results.items()
        ]
        table = pd.concat(rows).groupby(["way", "kind"], sort=False)["chosen"].value_counts().unstack(fill_value=0)
        return table.reindex(columns=list(PAPER_RESPONSES), fill_value=0).rename_axis(columns=None)

    @property
    def accuracy(self) -> dict[str, float]:
        """For each way, the share of genes whose true model was chosen."""
        right = pd.Series({key: row[key[1].split("_")[0]] for key, row in self.confusion.iterrows()})
        return (right.groupby(level=0).sum() / self.confusion.sum(axis=1).groupby(level=0).sum()).to_dict()

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """A row for each way of fitting, data set and responding gene, under the gene's true model."""
        tables = []
        for number, (paper, default) in enumerate(zip(self.papers, self.defaults, strict=True)):
            linear = paper.comparisons["linear"]
            fits = [*paper.switches.items(), (ways.REFERENCE, linear.mcmc), (ways.PAPER_VI, linear.vi)]
            fits += [(way, each.fits[name]) for way, each in default.results.items() for name in ("linear", "switch")]
            tables += [against_truth(fit, paper.simulation).assign(way=way, dataset=number) for way, fit in fits]
        table = pd.concat(tables).reset_index()
        table["lost"] = (table["gamma"] - table["true_gamma"]).abs() > LOST
        table["floored"] = table["beta"] < -0.9
        table["trapped"] = table["lost"] & table["floored"]
        table["log2_error"] = np.log2(np.maximum(1 + table["beta"], 0.1) / (1 + table["true_beta"]))
        return table

    @cached_property
    def recovery(self) -> pd.DataFrame:
        """By way and kind: switches lost, medians of beta below -0.9, the 89% intervals' coverage, and beta's bias."""
        return self.estimates.groupby(["way", "kind"], sort=False).agg(
            genes=("gene", "size"),
            lost=("lost", "sum"),
            on_floor=("floored", "sum"),
            lost_on_floor=("trapped", "sum"),
            beta_covered=("beta_covered", "mean"),
            gamma_covered=("gamma_covered", lambda covered: covered.astype(float).mean()),
            log2_bias=("log2_error", "median"),
        )

    @property
    def causes(self) -> pd.DataFrame:
        """The switch genes alone, down beside up."""
        columns = ["lost", "beta_covered", "gamma_covered", "log2_bias"]
        sides = [self.recovery.xs(f"switch_{side}", level="kind")[columns] for side in ("down", "up")]
        return sides[0].add_prefix("down_").join(sides[1].add_prefix("up_"))

    def parameters(self, model: str, block: str) -> pd.DataFrame:
        """The paper's VI against our NUTS, for every gene of every data set."""
        tables = [run.comparisons[model].parameters[block].join(run.simulation.truth["kind"]) for run in self.papers]
        return pd.concat(tables)

    @cached_property
    def correlations(self) -> pd.DataFrame:
        """The pairs whose correlation under NUTS is significant, strongest first."""
        keys = [(number, name) for number in range(len(self.papers)) for name in PAPER_RESPONSES]
        tables = {key: self.papers[key[0]].comparisons[key[1]].correlations for key in keys}
        table = pd.concat(tables, names=["dataset", "model"]).droplevel(-1).rename(columns={"name": "gene"})
        return table[table["p_mcmc"] < FALSE_ALARM].sort_values("mcmc_r", key=abs, ascending=False)

    def _lost(self, way: str, kind: str = "switch") -> pd.Series:
        rows = self.estimates[(self.estimates["way"] == way) & self.estimates["kind"].str.startswith(kind)]
        return rows["lost"]

    def lost(self, way: str, kind: str = "switch") -> str:
        return f"{self._lost(way, kind).sum():,} of {len(self._lost(way, kind)):,}"

    @property
    def claims(self) -> pd.DataFrame:
        rate = {way: self._lost(way).mean() for way in self.causes.index}
        betas = {name: self.parameters(name, "beta") for name in ("linear", "switch")}
        own = pd.concat([table[table["kind"].str.startswith(name)] for name, table in betas.items()])
        every = pd.concat(betas)
        agree, narrow = (own["shift"].abs() < 0.5).mean(), (every["sd_ratio"] < 1).mean()
        safe = {quantity: (own[quantity] == "safe").mean() for quantity in ("estimate", "uncertainty")}
        linear = self.estimates.query("kind.str.startswith('linear')")
        signs = (np.sign(linear["beta"]) == np.sign(linear["true_beta"])).groupby(linear["way"]).mean()
        bias = linear.groupby("way")["log2_error"].median()
        down, up = (self._lost(ways.PAPER_NUTS, f"switch_{side}").mean() for side in ("down", "up"))
        pairs = self.correlations.query("first == 'freq' and second == 'beta'")["mcmc_r"]
        rows = [
            (
                "VI from init_to_feasible often sticks in a local optimum, and from init_to_median it does not.",
                f"It lost {self.lost(ways.FEASIBLE)} switches from feasible, {self.lost(ways.PAPER_VI)} from median.",
                rate[ways.FEASIBLE] > rate[ways.PAPER_VI] + 0.1,
            ),
            (
                "Starting from the median or uniformly makes little difference for switch genes.",
                f"It lost {self.lost(ways.UNIFORM)} from uniform and {self.lost(ways.PAPER_VI)} from median.",
                abs(rate[ways.UNIFORM] - rate[ways.PAPER_VI]) <= 0.1,
            ),
            (
                "MCMC can stick in a local mode too.",
                f"The paper's NUTS lost {self.lost(ways.PAPER_NUTS)} switches, and ours {self.lost(ways.REFERENCE)}.",
                rate[ways.PAPER_NUTS] > rate[ways.REFERENCE],
            ),
            (
                "VI and MCMC agree on the means, for genes of the model's own kind.",
                f"The means of beta are within half a posterior sd for {agree:.0%} of those genes.",
                agree >= 0.75,
            ),
            (
                "VI always underestimates the variance.",
                f"Its sd of beta is the smaller in {narrow:.0%} of fits; "
                f"the median ratio is {every['sd_ratio'].median():.2f}.",
                narrow >= 0.9,
            ),
            (
                "The Linear model does well on linear genes.",
                f"NUTS has the right sign for {signs[ways.REFERENCE]:.0%} of them and VI for "
                f"{signs[ways.PAPER_VI]:.0%}, with a bias in log2 fold change of {bias[ways.REFERENCE]:+.2f} and "
                f"{bias[ways.PAPER_VI]:+.2f}.",
                min(signs[ways.REFERENCE], signs[ways.PAPER_VI]) >= 0.9,
            ),
            (
                "The Switch model fits switch_up genes, but not switch_down genes.",
                f"The paper's NUTS lost {self.lost(ways.PAPER_NUTS, 'switch_down')} down and "
                f"{self.lost(ways.PAPER_NUTS, 'switch_up')} up, and its VI {self.lost(ways.PAPER_VI, 'switch_down')} "
                f"and {self.lost(ways.PAPER_VI, 'switch_up')}.",
                down > up + 0.1,
            ),
            (
                "Parameters are correlated: 43 significant pairs, with freq and beta as far as -0.74.",
                f"{len(self.correlations) / len(self.papers):.0f} significant pairs in a data set, after Holm's "
                f"adjustment. For freq and beta the median is {pairs.median():.2f}.",
                pairs.median() < -0.3,
            ),
            (
                "VI is safe for most genes, with care.",
                f"For genes of the model's own kind, its estimate of beta is shown to be safe for "
                f"{safe['estimate']:.0%}, and its uncertainty for {safe['uncertainty']:.0%}.",
                min(safe.values()) > 0.5,
            ),
        ]
        return pd.DataFrame(rows, columns=["claim", "result", "reproduced"])
