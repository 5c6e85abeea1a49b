"""The tables of ``reproduce vi-vs-mcmc``, over all its data sets, and the paper's claims beside them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pyvalid.checks import FALSE_ALARM
from pyvalid.models.perturbation.responses import PAPER_RESPONSES
from pyvalid.report.result import Result
from pyvalid.reproductions.vi_vs_mcmc import claims
from pyvalid.reproductions.vi_vs_mcmc import experiments as ways
from pyvalid.reproductions.vi_vs_mcmc.experiments import LOST, DefaultRuns, PaperRuns, against_truth

_TABLES = ("claims", "starts", "causes", "confusion", "recovery", "correlations")


@dataclass(frozen=True, eq=False, repr=False)
class ViStudy(Result):
    papers: Sequence[PaperRuns]
    defaults: Sequence[DefaultRuns]
    paths: dict[str, pd.DataFrame]
    """VI's progress on the first data set, from ``PaperRuns.paths``."""

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {name: getattr(self, name) for name in _TABLES}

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

    @cached_property
    def starts(self) -> pd.DataFrame:
        """For each kind of start, the switch genes whose VI has arrived after the paper's steps, is slow or is lost."""
        counted = self._starts.apply(pd.Series.value_counts).reindex([ways.ARRIVED, ways.MOVING, ways.STUCK])
        return counted.fillna(0).astype(int).T.rename_axis("init")

    @cached_property
    def claims(self) -> pd.DataFrame:
        """Each claim beside our result. ``reproduced`` is None where there are too few genes to tell."""
        betas = {name: self.parameters(name, "beta") for name in ("linear", "switch")}
        pairs = self.correlations.query("first == 'freq' and second == 'beta'")["mcmc_r"]
        rows = [
            *claims.on_starts(self._starts),
            *claims.on_fits(self.estimates),
            *claims.on_vi(betas),
            claims.on_correlations(pairs, len(self.correlations) / len(self.papers)),
        ]
        table = pd.DataFrame(rows, columns=["claim", "result", "reproduced"], dtype=object)
        return table.assign(answer=[{True: "yes", False: "no", None: "cannot tell"}[row[-1]] for row in rows])

    def lost(self, way: str, kind: str = "switch") -> str:
        """How many genes of a kind one way of fitting lost, in words."""
        return claims.tally(claims.lost(self.estimates, way, kind))

    @property
    def _starts(self) -> pd.DataFrame:
        return pd.concat([run.starts for run in self.papers], ignore_index=True)
