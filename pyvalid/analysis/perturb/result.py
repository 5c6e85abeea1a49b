"""What ``perturb`` found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd
from scipy import special

from pyvalid.analysis.perturb import figures
from pyvalid.analysis.perturb.model_choice import at_stake, choose
from pyvalid.analysis.perturb.residual_correlation import ResidualCorrelation
from pyvalid.models.perturbation.model import Perturbation
from pyvalid.posterior.fit import Fit
from pyvalid.posterior.importance import gene_k_hat
from pyvalid.posterior.summaries import block_table
from pyvalid.report.charts import Chart
from pyvalid.report.result import Result
from pyvalid.report.verdict import Verdict
from pyvalid.support.errors import InputError, some

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_CORRELATED = 1000
_MOST_RESIDUALS = 4_000_000
CURVES = 24
"""The most in the report's figure. Its gene page has every curve."""
_ESTIMATES = {"": "median", "_low": "hdi_low", "_high": "hdi_high"}


@dataclass(frozen=True, eq=False, repr=False)
class DoseResponses(Result):
    fits: Mapping[str, Fit]
    """One for each response, from simple to complex."""
    log_evidence: pd.DataFrame
    sound: pd.DataFrame
    engines: pd.DataFrame
    """(gene, response): the log marginal likelihood, whether the diagnostics passed, and the engine that gave them."""
    bayes_factor: float
    prob: float
    seed: int
    seconds: Mapping[str, float]

    def model(self, name: str = "nothing") -> Perturbation:
        """The resolved model of one response."""
        return cast(Perturbation, self.fits[name].model)

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """A row for each response and gene: every parameter's median and highest-density interval."""
        tables = {}
        for name, fit in self.fits.items():
            columns = {"log_bayes_factor": self.log_evidence[name] - self.log_evidence["nothing"]}
            for block in fit.model.parameters:
                table = block_table(fit, block, self.prob)
                columns |= {f"{block}{end}": table[column] for end, column in _ESTIMATES.items()}
            diagnostics = {"engine": self.engines[name], "k_hat": gene_k_hat(fit), "sound": self.sound[name]}
            tables[name] = pd.DataFrame(columns).assign(**diagnostics)
        return pd.concat(tables, names=["model", "gene"])

    @cached_property
    def genes(self) -> pd.DataFrame:
        """A row for each gene: its best model and that model's effect. beta is the relative change at full effect."""
        evidence, best = self.log_evidence, choose(self.log_evidence, self.bayes_factor)
        own = self.estimates.loc[list(zip(best, best.index, strict=True))].droplevel("model")
        positions = dict.fromkeys(place for name in self.fits for place in self.model(name).curve.positions)
        effects = [f"{name}{end}" for name in ("beta", *positions) for end in _ESTIMATES]
        doubtful = [~self.sound[name] & at_stake(evidence, self.bayes_factor, name) for name in self.fits]
        with np.errstate(divide="ignore"):
            fold = np.log2(np.maximum(1 + own["beta"], self.model().priors.get("floor", 0.0)))
        table = pd.DataFrame({"best_model": best, "log2_fold_change": fold}).join(own[effects])
        table = table.join(own[["log_bayes_factor", "freq", "dispersion", "engine"]])
        if (symbols := self.fits["nothing"].counts.symbols) is not None:
            table.insert(0, "symbol", symbols)
        table["reliable"] = ~np.any(doubtful, axis=0)
        return table.join(
            pd.DataFrame(special.softmax(evidence, axis=1), best.index, evidence.columns).add_prefix("p_")
        )

    @cached_property
    def residuals(self) -> ResidualCorrelation:
        """Among the genes with the most counts, each at the medians of its best model."""
        counts = self.fits["nothing"].counts
        most = min(_MOST_CORRELATED, max(2, _MOST_RESIDUALS // len(counts.cells)))
        top = np.sort(np.argsort(-counts.matrix.sum(axis=1), kind="stable")[:most])
        mean, dispersion = np.empty((len(top), len(counts.cells))), np.empty((len(top), 1))
        for name in self.fits:
            rows = self.genes["best_model"].to_numpy()[top] == name
            model, medians = self.model(name).select(top[rows]), self.estimates.loc[name].iloc[top[rows]]
            values = {block: medians[block].to_numpy() for block in model.parameters}
            mean[rows], dispersion[rows] = model.predict(values, counts)
        return ResidualCorrelation.of(counts.genes[top], counts.matrix[top].toarray(), mean, dispersion)

    @property
    def tally(self) -> pd.DataFrame:
        """How many genes each model was chosen for, and which way they go."""
        genes = self.genes.assign(genes=1, up=self.genes["beta"] > 0, down=self.genes["beta"] < 0)
        return genes.groupby("best_model")[["genes", "up", "down"]].sum().reindex(list(self.fits), fill_value=0)

    def curves(self, *genes: str) -> "Figure":
        """The counts of these genes against the dose, under each one's best curve."""
        if unknown := [gene for gene in genes if gene not in self.genes.index]:
            raise InputError(f"No gene called {some(unknown)} was fitted.")
        return self.chart(genes).figure()

    def chart(self, genes: Sequence[str] = ()) -> Chart:
        """``curves`` as data."""
        shown = genes or self._examples()
        return figures.curves([(gene, [self.fits[self.genes.at[gene, "best_model"]]]) for gene in shown], self.prob)

    def _examples(self) -> list[str]:
        """The responders, with the clearest of each model and direction in turn, or else the most expressed genes."""
        ordered = self.genes.sort_values(["log_bayes_factor", "freq"], ascending=False)
        if (responders := ordered[ordered["best_model"] != "nothing"]).empty:
            return list(ordered.index[:6])
        turn = responders.groupby([responders["best_model"], responders["beta"] > 0]).cumcount()
        return list(turn.sort_values(kind="stable").index[:CURVES])

    @property
    def trusted(self) -> Verdict:
        """Whether the diagnostics pass for every fit that a gene's choice rests on."""
        return "pass" if self.genes["reliable"].all() else "inconclusive"

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        genes = self.genes.sort_values("log_bayes_factor", ascending=False, kind="stable")
        return {"genes": genes, "estimates": self.estimates, "residual-pairs": self.residuals.pairs}

    def write(self, folder: Path) -> None:
        """Also each response's fit, as ``<response>.nc``, for ``ppc``, ``summary`` and ``crosscheck``."""
        super().write(folder)
        for name, fit in self.fits.items():
            replace(fit, provenance=self.provenance).save(folder / f"{name}.nc")
