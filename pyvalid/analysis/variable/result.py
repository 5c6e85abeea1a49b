"""What ``variable`` found, with the variance decomposition and the trend."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pyvalid.analysis.annotation import Analysis, Annotation
from pyvalid.analysis.calls.efdr import Calls, Rule
from pyvalid.analysis.draws import basics_model, pooled
from pyvalid.analysis.variable.shares import Decomposition
from pyvalid.models.basics.trend import design_matrix
from pyvalid.posterior.fit import Fit

HIGH, LOW = "highly variable", "lowly variable"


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
        if not (model := basics_model(self.fit)).regression:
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

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        shares = self.shares.set_axis(self.shares.columns.map(": ".join), axis=1)
        trend = {} if self.trend is None else {"trend": self.trend}
        return {"genes": self.genes, "lists": self.lists, "shares": shares} | trend

    def annotation(self) -> Annotation:
        flags = {"highly_variable": self.genes["call"] == HIGH, "lowly_variable": self.genes["call"] == LOW}
        settings = {"by": self.by, "high": self.cuts[HIGH], "low": self.cuts[LOW], "efdr": self.rule.efdr}
        return Annotation(var=self.genes.drop(columns=["call", "reason"]).assign(**flags), uns={"variable": settings})
