"""The report of ``variable``."""

from pyvalid.analysis import trust
from pyvalid.analysis.variable import MEASURES, figures
from pyvalid.analysis.variable.result import HIGH, LOW, Variable
from pyvalid.analysis.variable.shares import FROM_NU, OVERALL
from pyvalid.report.page import Page, Picture, Section, Table

_CALLS = (
    "Each gene's over-dispersion (with the trend and its 95% interval, if one was fitted), the measure that is tested "
    "with its thresholds, and the probability of lying beyond the nearer one."
)
_SHARES = f"The average gene's variance, and the biological share of each gene ('{OVERALL}' and '{FROM_NU}')."
_CAPTIONS = {
    "genes": "Posterior medians, probabilities and calls. The most variable genes come first.",
    "lists": "The expected false discovery (efdr) and false negative (efnr) rates.",
    "shares": "Shares of each gene's variance.",
    "trend": "The fitted delta, with its 95% interval.",
}


def page(result: Variable) -> Page:
    genes, measure = result.genes, MEASURES[result.by]
    warnings = trust.convergence_warnings(result.fit)
    if result.by != "epsilon":
        warnings.append(
            f"These calls are by variance share (--by {result.by}), which also follows a gene's mean. Calls by "
            f"epsilon, from a fit with the regression, do not. {result.decomposition.caveat}"
        )
    if lone := int(genes.loc[result.highly_variable, "one_cell"].sum()):
        warnings.append(
            f"In {lone:,} of the highly variable genes most of the variation comes from a single cell, which may "
            "be a rare type or a doublet. The column one_cell marks them."
        )
    untested = genes.loc[genes["reason"] != "", "reason"].value_counts()
    meaning = "over-dispersion beyond the trend (epsilon)" if result.by == "epsilon" else "biological share"
    rule = (
        f"A gene is highly variable if its {meaning} is probably above "
        f"{result.cuts[HIGH]:.3g}, and lowly variable if it is probably below {result.cuts[LOW]:.3g}."
    )
    calls = Picture("variable", _CALLS, lambda: figures.variability(genes, measure, result.cuts, result.trend))
    shares = Picture("shares", _SHARES, lambda: figures.decomposition(result.shares, genes["mu"], (OVERALL, FROM_NU)))
    tables = {name: Table(name, _CAPTIONS[name], table) for name, table in result.tables.items()}
    lists = f"{len(result.highly_variable):,} highly and {len(result.lowly_variable):,} lowly variable genes"
    return Page(
        title="Variable genes",
        verdict=None,
        headline=f"{lists}, of {result.calls[HIGH].tested:,} tested. {result.rule}",
        advice=" ".join([*warnings, "Take the genes by the column call in genes.csv, or give --into DATA.h5ad."]),
        answers=[trust.convergence_answer(result.fit), trust.MODEL_UNCHECKED],
        terms=trust.gene_terms(result.fit),
        facts=[rule, *(f"Not tested: {n:,} ({reason})." for reason, n in untested.items()), *result.fit.facts()],
        sections=[
            Section("Calls", [calls, tables["genes"], tables["lists"]]),
            Section("Variance decomposition", [result.decomposition.caveat, shares, tables["shares"]]),
            *([Section("Trend", [tables["trend"]])] if "trend" in tables else []),
        ],
        summary={
            "by": result.by,
            "efdr": result.rule.efdr,
            "converged": result.fit.converged,
            "lists": result.lists.to_dict("index"),
            "not_tested": untested.to_dict(),
        },
    )
