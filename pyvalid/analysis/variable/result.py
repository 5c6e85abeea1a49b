"""What ``variable`` found, with the variance decomposition and the trend, and its report."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pyvalid.analysis import gene_figures, trust
from pyvalid.analysis.annotation import Analysis, Annotation
from pyvalid.analysis.calls.efdr import Calls, Rule
from pyvalid.analysis.draws import pooled
from pyvalid.analysis.variable.shares import FROM_NU, OVERALL, Decomposition
from pyvalid.models.basics.model import Basics
from pyvalid.models.basics.trend import design_matrix
from pyvalid.posterior.fit import Fit
from pyvalid.report.page import Page, Picture, Section, Table

HIGH, LOW = "highly variable", "lowly variable"
MEASURES = {"epsilon": "epsilon", "share": "biological_share", "share-from-nu": "biological_share"}


@dataclass(frozen=True, eq=False, repr=False)
class Variable(Analysis):
    """``genes`` has a row for each gene, the most variable first. Its ``reason`` says why one was not tested."""

    fit: Fit
    genes: pd.DataFrame
    by: str
    cuts: Mapping[str, float]
    """What a highly variable gene must exceed, and a lowly variable one stay under."""
    rule: Rule
    calls: Mapping[str, Calls]
    decomposition: Decomposition

    @property
    def highly_variable(self) -> pd.Index:
        return self.genes.index[self.genes["call"] == HIGH]

    @property
    def lowly_variable(self) -> pd.Index:
        """The least variable first."""
        return self.genes.index[self.genes["call"] == LOW][::-1]

    @property
    def shares(self) -> pd.DataFrame:
        """The variance decomposition, in columns (scope, part): ``shares["overall"]``, ``shares["batch 1"]``."""
        return self.decomposition.table

    @cached_property
    def trend(self) -> pd.DataFrame | None:
        """The fitted delta along mu, with its 95% interval. None without the regression."""
        model = self.fit.model
        if not (isinstance(model, Basics) and model.regression):
            return None
        grid = np.geomspace(self.genes["mu"].min(), self.genes["mu"].max(), 200)
        curves = pooled(self.fit, "beta") @ design_matrix(np.log(grid), model.priors.locations, model.priors.width)
        bands = np.exp(np.quantile(curves, [0.5, 0.025, 0.975], axis=0)).T
        return pd.DataFrame(bands, index=pd.Index(grid, name="mu"), columns=["delta", "low", "high"])

    @property
    def lists(self) -> pd.DataFrame:
        """One row for each of the two lists."""
        table = {name: {"threshold": self.cuts[name], **found.facts()} for name, found in self.calls.items()}
        return pd.DataFrame.from_dict(table, orient="index").rename_axis("list")

    def annotation(self) -> Annotation:
        genes = self.genes
        var = genes.drop(columns=["call", "reason"]).assign(
            highly_variable=genes["call"] == HIGH, lowly_variable=genes["call"] == LOW
        )
        settings = {"by": self.by, "high": self.cuts[HIGH], "low": self.cuts[LOW], "efdr": self.rule.efdr}
        return Annotation(var=var, uns={"variable": settings})

    def page(self) -> Page:
        genes, measure = self.genes, MEASURES[self.by]
        warnings = trust.convergence_warnings(self.fit)
        if self.by != "epsilon":
            warnings.append(
                f"These calls are by variance share (--by {self.by}), which also follows a gene's mean. Calls by "
                f"epsilon, from a fit with the regression, do not. {self.decomposition.caveat}"
            )
        if lone := int(genes.loc[self.highly_variable, "one_cell"].sum()):
            warnings.append(
                f"In {lone:,} of the highly variable genes most of the variation comes from a single cell, which may "
                "be a rare type or a doublet. The column one_cell marks them."
            )
        untested = genes.loc[genes["reason"] != "", "reason"].value_counts()
        meaning = "over-dispersion beyond the trend (epsilon)" if self.by == "epsilon" else "biological share"
        rule = (
            f"A gene is highly variable if its {meaning} is probably above "
            f"{self.cuts[HIGH]:.3g}, and lowly variable if it is probably below {self.cuts[LOW]:.3g}."
        )
        styles, names = gene_figures.call_styles(HIGH, LOW), self.highly_variable
        found: list[str | Picture | Table] = [
            Picture(
                "variable",
                "Each gene's over-dispersion (with the trend and its 95% interval, if one was fitted), the measure "
                "that is tested with its thresholds, and the probability of lying beyond the nearer one.",
                lambda: gene_figures.variability(genes, measure, self.cuts, self.trend, styles, names),
            ),
            Table("genes", "Posterior medians, probabilities and calls. The most variable genes come first.", genes),
            Table("lists", "The expected false discovery (efdr) and false negative (efnr) rates.", self.lists),
        ]
        trend = [] if self.trend is None else [Table("trend", "The fitted delta, with its 95% interval.", self.trend)]
        shares = self.shares
        decomposition: list[str | Picture | Table] = [
            self.decomposition.caveat,
            Picture(
                "shares",
                f"The average gene's variance, and the biological share of each gene ('{OVERALL}' and '{FROM_NU}').",
                lambda: gene_figures.decomposition(shares, self.genes["mu"], (OVERALL, FROM_NU)),
            ),
            Table("shares", "Shares of each gene's variance.", shares.set_axis(shares.columns.map(": ".join), axis=1)),
        ]
        return Page(
            title="Variable genes",
            verdict=None,
            headline=(
                f"{len(names):,} highly and {len(self.lowly_variable):,} lowly variable genes, of "
                f"{self.calls[HIGH].tested:,} tested. {self.rule}"
            ),
            advice=" ".join([*warnings, "Take the genes by the column call in genes.csv, or give --into DATA.h5ad."]),
            answers=[trust.convergence_answer(self.fit), trust.MODEL_UNCHECKED],
            terms=trust.gene_terms(self.fit),
            facts=[rule, *(f"Not tested: {n:,} ({reason})." for reason, n in untested.items()), *self.fit.facts()],
            sections=[
                Section("Calls", found),
                Section("Variance decomposition", decomposition),
                *[Section("Trend", trend)] * len(trend),
            ],
            summary={
                "by": self.by,
                "efdr": self.rule.efdr,
                "converged": self.fit.converged,
                "lists": self.lists.to_dict("index"),
                "not_tested": untested.to_dict(),
            },
        )
