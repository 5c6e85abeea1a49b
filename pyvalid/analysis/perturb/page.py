"""The report of ``perturb``."""

from functools import partial

import numpy as np

from pyvalid.analysis.perturb import figures
from pyvalid.analysis.perturb.result import CURVES, DoseResponses
from pyvalid.report.gene_plots import GenePlots
from pyvalid.report.methods import of_engine
from pyvalid.report.page import Answer, Page, Picture, Section, Table
from pyvalid.support.errors import some
from pyvalid.support.wording import amount

_TERMS = {
    "nothing": "no response",
    "linear": "a steady change with the dose",
    "exponential": "the same fold change for each step in dose",
    "switch": "a sudden change at one dose",
    "spline": "any smooth curve",
}


def page(result: DoseResponses) -> Page:
    tally, residuals, tables = result.tally, result.residuals, result.tables
    responding = tally.drop("nothing")
    kinds = ", ".join(f"{row.genes:,} {name} ({row.up:,} up, {row.down:,} down)" for name, row in responding.iterrows())
    rule = (
        f"Each gene gets the simplest model unless another has {result.bayes_factor:g} times its evidence. beta is "
        f"the relative change at full effect (1 doubles, -0.5 halves), with its {result.prob:.0%} interval; gamma is "
        "where a switch is. log_bayes_factor is against no response, and p_ gives each model's probability."
    )
    curves = f"Counts (grey) and their averages by dose (black), under the best curve and its {result.prob:.0%} band."
    others = f" These are {CURVES} of the responders. Click a gene in the table for its own curve."
    plots = []
    for name, fit in result.fits.items():
        chosen = np.flatnonzero(result.genes["best_model"] == name)
        panels = partial(figures.gene_panels, fit, chosen, result.prob)
        plots.append(GenePlots(name, curves, result.genes.index[chosen].tolist(), panels))
    dependence = (
        "The models take genes as independent given the dose. Correlated residuals point to a shared cause, such "
        "as cell state, a batch, or a library size taken from few genes. Each gene's estimate stands, but related "
        "genes are then not separate evidence."
    )
    responses: list[Picture | Table] = [
        Picture("curves", curves + others * int(responding["genes"].sum() > CURVES), result.chart),
        Picture(
            "effects", "Each gene's effect. The largest are named.", lambda: figures.effects(result.genes, result.fits)
        ),
        Table("genes", rule, tables["genes"]),
        Table(
            "estimates", "Every model of every gene. sound says whether its diagnostics passed.", tables["estimates"]
        ),
    ]
    correlation: list[str | Picture | Table] = [
        dependence,
        Picture("residuals", str(residuals), lambda: figures.residuals(residuals.correlations, residuals.n_cells)),
        Table("residual-pairs", "The most correlated pairs, with Bonferroni's adjustment.", tables["residual-pairs"]),
    ]
    return Page(
        title="Responses to a dose",
        verdict=None,
        headline=f"{responding['genes'].sum():,} of {len(result.genes):,} genes respond to {result.model().dose}: "
        f"{kinds}.",
        advice="genes.csv has each gene's best model and effect. Look at its curve before you rely on a shape.",
        answers=[
            Answer("Can the fits be trusted?", result.trusted, _reliability(result)),
            Answer("Are the genes independent?", residuals.verdict, str(residuals), "Residual correlation"),
        ],
        terms={name: text for name, text in _TERMS.items() if name in result.fits},
        facts=_facts(result),
        sections=[Section("Responses", responses), Section("Residual correlation", correlation, residuals.verdict)],
        genes=plots,
        summary={
            "best_model": tally["genes"].to_dict(),
            "bayes_factor": result.bayes_factor,
            "unreliable_genes": int((~result.genes["reliable"]).sum()),
            "genes_by_nuts": int((result.engines == "nuts").any(axis=1).sum()),
            "residual_correlation": {"dependent_pairs": residuals.dependent, "excess": residuals.excess},
            "seconds": result.seconds,
        },
    )


def _reliability(result: DoseResponses) -> str:
    doubtful, rerun = result.genes.index[~result.genes["reliable"]], (result.engines == "nuts").any(axis=1)
    if result.trusted == "pass":
        how = f" NUTS was used for {rerun.sum():,} of them." if rerun.any() and not rerun.all() else ""
        return f"The diagnostics pass for all {amount(len(result.genes), 'gene')}.{how}"
    remedy = "Give more --draws and --thin." if rerun[doubtful].all() else "--engine screen refits them by NUTS."
    return f"The diagnostics fail for {amount(len(doubtful), 'gene')} ({some(doubtful, 3)}). {remedy}"


def _facts(result: DoseResponses) -> list[str]:
    model, counts = result.model(), result.fits["nothing"].counts
    assert model.p is not None
    scale = f"log(1 + {model.dose})" if model.dose_scale == "log" else model.dose
    totals = "each cell's total" + (" count" if model.preset else " over the genes that do not move with the dose")
    levels = len(np.unique(model.p))
    return [
        f"{amount(len(counts.genes), 'gene')} and {len(counts.cells):,} cells, in {result.seconds['total']:,.0f} s.",
        f"The dose p is {scale} over its maximum, and takes {levels:,} values.",
        *["With so few doses the shapes can hardly be told apart, so the simplest is chosen."] * (levels <= 3),
        f"The library is {model.library or totals}.",
        *["The models have no term for batches, so a batch that goes with the dose looks like a response."]
        * (len(counts.batches) > 1),
    ]


def methods(result: DoseResponses) -> str:
    engines = " or ".join(map(of_engine, np.unique(result.engines)))
    return (
        f"Each gene's counts were modelled as negative binomial, with a mean that follows {result.model().dose} "
        f"(Bitsakis et al.). The responses {', '.join(result.fits)} were fitted by {engines}. Each gene was given the "
        f"simplest response unless another had {result.bayes_factor:g} times its marginal likelihood."
    )
