"""What ``perturb`` found, and its report."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from pyvalid.analysis.perturb import figures
from pyvalid.analysis.perturb.model_choice import at_stake, choose
from pyvalid.analysis.perturb.residual_correlation import ResidualCorrelation
from pyvalid.data.assay import amount
from pyvalid.models.perturbation.model import Perturbation
from pyvalid.posterior.fit import Fit
from pyvalid.posterior.importance import gene_k_hat
from pyvalid.posterior.summaries import block_table
from pyvalid.report.page import Answer, Page, Picture, Section, Table
from pyvalid.report.result import Result
from pyvalid.report.verdict import Verdict
from pyvalid.support.errors import InputError, some

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_CORRELATED = 1000
_MOST_RESIDUALS = 4_000_000
_CURVES = 12
_TERMS = {
    "nothing": "no response",
    "linear": "a steady change with the dose",
    "exponential": "the same fold change for each step in dose",
    "switch": "a sudden change at one dose",
    "spline": "any smooth curve",
}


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
        model = self.fits[name].model
        assert isinstance(model, Perturbation)
        return model

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """A row for each response and gene: every parameter's median and highest-density interval."""
        tables = {}
        for name, fit in self.fits.items():
            columns = {"log_bayes_factor": self.log_evidence[name] - self.log_evidence["nothing"]}
            for block in fit.model.parameters:
                table = block_table(fit, block, self.prob)
                columns |= {
                    block: table["median"],
                    f"{block}_low": table["hdi_low"],
                    f"{block}_high": table["hdi_high"],
                }
            diagnostics = {"engine": self.engines[name], "k_hat": gene_k_hat(fit), "sound": self.sound[name]}
            tables[name] = pd.DataFrame(columns).assign(**diagnostics)
        return pd.concat(tables, names=["model", "gene"])

    @cached_property
    def genes(self) -> pd.DataFrame:
        """A row for each gene: its best model and that model's effect. beta is the relative change at full effect."""
        evidence, best = self.log_evidence, choose(self.log_evidence, self.bayes_factor)
        own = self.estimates.loc[list(zip(best, best.index, strict=True))].droplevel("model")
        positions = dict.fromkeys(place for name in self.fits for place in self.model(name).curve.positions)
        effects = [f"{name}{end}" for name in ("beta", *positions) for end in ("", "_low", "_high")]
        doubtful = [~self.sound[name] & at_stake(evidence, self.bayes_factor, name) for name in self.fits]
        with np.errstate(divide="ignore"):
            fold = np.log2(np.maximum(1 + own["beta"], self.model().priors.get("floor", 0.0)))
        table = pd.DataFrame({"best_model": best, "log2_fold_change": fold}).join(own[effects])
        table = table.join(own[["log_bayes_factor", "freq", "dispersion", "engine"]])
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
        rng = np.random.default_rng(self.seed)
        return ResidualCorrelation.of(counts.genes[top], counts.matrix[top].toarray(), mean, dispersion, rng)

    @property
    def tally(self) -> pd.DataFrame:
        """How many genes each model was chosen for, and which way they go."""
        genes = self.genes.assign(genes=1, up=self.genes["beta"] > 0, down=self.genes["beta"] < 0)
        return genes.groupby("best_model")[["genes", "up", "down"]].sum().reindex(list(self.fits), fill_value=0)

    def curves(self, *genes: str) -> "Figure":
        """The counts of these genes against the dose, under each one's best curve."""
        if unknown := [gene for gene in genes if gene not in self.genes.index]:
            raise InputError(f"No gene called {some(unknown)} was fitted.")
        shown = genes or self._examples()
        return figures.curves([(gene, [self.fits[self.genes.at[gene, "best_model"]]]) for gene in shown], self.prob)

    def _examples(self) -> list[str]:
        """The clearest genes of each model and direction in turn. Of those with no response, the most expressed."""
        ordered = self.genes.sort_values(["log_bayes_factor", "freq"], ascending=False)
        turn = ordered.groupby([ordered["best_model"], ordered["beta"] > 0]).cumcount()
        return list(turn.sort_values(kind="stable").index[:_CURVES])

    def _reliability(self) -> tuple[Verdict, str]:
        doubtful, rerun = self.genes.index[~self.genes["reliable"]], (self.engines == "nuts").any(axis=1)
        how = f" NUTS was used for {rerun.sum():,} of them." if rerun.any() and not rerun.all() else ""
        if not len(doubtful):
            return "pass", f"The diagnostics pass for all {amount(len(self.genes), 'gene')}.{how}"
        remedy = "Give more --draws and --thin." if rerun[doubtful].all() else "--engine screen refits them by NUTS."
        return (
            "inconclusive",
            f"The diagnostics fail for {amount(len(doubtful), 'gene')} ({some(doubtful, 3)}). {remedy}",
        )

    def _facts(self) -> list[str]:
        model, counts = self.model(), self.fits["nothing"].counts
        assert model.p is not None
        scale = f"log(1 + {model.dose})" if model.dose_scale == "log" else model.dose
        totals = "each cell's total" + (" count" if model.preset else " over the genes that do not move with the dose")
        levels = len(np.unique(model.p))
        return [
            f"{amount(len(counts.genes), 'gene')} and {len(counts.cells):,} cells, in {self.seconds['total']:,.0f} s.",
            f"The dose p is {scale} over its maximum, and takes {levels:,} values.",
            *["With so few doses the shapes can hardly be told apart, so the simplest is chosen."] * (levels <= 3),
            f"The library is {model.library or totals}.",
            *["The models have no term for batches, so a batch that goes with the dose looks like a response."]
            * (len(counts.batches) > 1),
        ]

    def page(self) -> Page:
        tally, residuals, (verdict, reliability) = self.tally, self.residuals, self._reliability()
        responding = tally.drop("nothing")
        kinds = ", ".join(
            f"{row.genes:,} {name} ({row.up:,} up, {row.down:,} down)" for name, row in responding.iterrows()
        )
        rule = (
            f"Each gene gets the simplest model unless another has {self.bayes_factor:g} times its evidence. beta is "
            f"the relative change at full effect (1 doubles, -0.5 halves), with its {self.prob:.0%} interval; gamma is "
            "where a switch is. log_bayes_factor is against no response, and p_ gives each model's probability."
        )
        curves = f"Counts (grey) and their averages by dose (black), under the best curve and its {self.prob:.0%} band."
        dependence = (
            "The models take genes as independent given the dose. Correlated residuals point to a shared cause, such "
            "as cell state, a batch, or a library size taken from few genes. Each gene's estimate stands, but related "
            "genes are then not separate evidence."
        )
        independent: Verdict = "fail" if residuals.dependent else "pass" if len(residuals.pairs) else "inconclusive"
        responses: list[Picture | Table] = [
            Picture("curves", curves, self.curves),
            Picture(
                "effects",
                "Each gene's effect. The largest are named.",
                lambda: figures.effects(self.genes, self.fits),
            ),
            Table("genes", rule, self.genes.sort_values("log_bayes_factor", ascending=False, kind="stable")),
            Table("estimates", "Every model of every gene. sound says whether its diagnostics passed.", self.estimates),
        ]
        correlation: list[str | Picture | Table] = [
            dependence,
            Picture("residuals", str(residuals), lambda: figures.residuals(residuals.correlations, residuals.n_cells)),
            Table("residual-pairs", "The most correlated pairs, with Bonferroni's adjustment.", residuals.pairs),
        ]
        return Page(
            title="Responses to a dose",
            verdict=None,
            headline=f"{responding['genes'].sum():,} of {len(self.genes):,} genes respond to {self.model().dose}: "
            f"{kinds}.",
            advice="genes.csv has each gene's best model and effect. Look at its curve before you rely on a shape.",
            answers=[
                Answer("Can the fits be trusted?", verdict, reliability),
                Answer("Are the genes independent?", independent, str(residuals), "Residual correlation"),
            ],
            terms={name: text for name, text in _TERMS.items() if name in self.fits},
            facts=self._facts(),
            sections=[Section("Responses", responses), Section("Residual correlation", correlation, independent)],
            summary={
                "best_model": tally["genes"].to_dict(),
                "bayes_factor": self.bayes_factor,
                "unreliable_genes": int((~self.genes["reliable"]).sum()),
                "genes_by_nuts": int((self.engines == "nuts").any(axis=1).sum()),
                "residual_correlation": {"dependent_pairs": residuals.dependent, "excess": residuals.excess},
                "seconds": self.seconds,
            },
        )

    def write(self, folder: Path) -> None:
        """Also each response's fit, as ``<response>.nc``, for ``ppc``, ``summary`` and ``crosscheck``."""
        super().write(folder)
        for name, fit in self.fits.items():
            fit.save(folder / f"{name}.nc")
