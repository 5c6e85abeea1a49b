"""The words and the layout of ``ppc``'s report."""

from typing import Any

from pyvalid.checks.ppc import figures
from pyvalid.checks.ppc.misfit import FALSE_DISCOVERY
from pyvalid.checks.ppc.predictive import UNITS
from pyvalid.checks.ppc.result import PredictiveCheck
from pyvalid.report.page import Page, Picture, Section, Table

_TITLE = "Posterior predictive check"


def headline(result: PredictiveCheck) -> str:
    listed = result.misfits.groupby("kind")["name"].nunique()
    shares = " and ".join(
        f"{listed.get(unit, 0):,} of {len(result.fit.counts.coords[unit]):,} {unit}s" for unit in UNITS
    )
    if result.verdict == "pass":
        return "The model describes the counts: their means, variances, zeros and maxima are as it predicts."
    if result.verdict == "inconclusive":
        return f"Some parameters have not mixed or have no draws, so the fit cannot be judged. It misses {shares}."
    found = result.readings("fail").replace("_", " ")
    if result.misfits.empty:
        return f"The model misfits slightly throughout, though no one gene or cell stands out: {found}."
    return f"The model misfits {shares}. The data are {found}."


def advice(result: PredictiveCheck) -> str:
    genes = result.misfits.loc[result.misfits["kind"] == "gene", "name"].unique()
    worst = f", starting with {', '.join(genes[:3])}" * (len(genes) > 0)
    return {
        "pass": "Nothing here speaks against the model, so go on to use the fit.",
        "fail": "Large real data sets nearly always misfit somewhere. Read results for the genes and cells in the "
        f"table of misfits with care{worst}. If many share a fault, look for mixed cell types, doublets, a missing "
        "--batch, or capped counts.",
        "inconclusive": "Fit again with longer chains, or with another engine.",
    }[result.verdict]


def section(result: PredictiveCheck, title: str) -> Section:
    method = (
        f"Each statistic against {result.draws:,} data sets simulated from the posterior. too_high and too_low count "
        f"the misfits on each side. A right model fails at most {result.false_alarm:.1%} of the time."
    )
    parts: list[str | Picture | Table] = [
        result.headline,
        Table("blocks", method, result.blocks),
        Picture(
            "statistics",
            "Observed against predicted, for each gene (top) and cell (bottom). A log axis leaves out zeros.",
            lambda: figures.statistics(result.judged),
        ),
        Table("misfits", f"Misfits, worst first. Up to {FALSE_DISCOVERY:.0%} of a list is chance.", result.misfits),
        Picture(
            "distribution",
            "Left: where each count falls in its own predictions (randomised PIT). The grey band is chance. A U "
            "means counts that vary more than predicted, and a hump less, but with few cells the end bars are low "
            "even for a right model, because the counts also made the fit. Right: a hanging rootogram. A bar that "
            "ends below 0 is a count that occurs more often than predicted.",
            lambda: figures.distribution(result.predictions.pit, result.predictions.frequencies),
        ),
        Picture(
            "entries",
            "Predictions of single counts. The line is the observed count.",
            lambda: figures.entries(result.predictions.entries, result.entries),
        ),
        *(Table(f"{unit}s", f"Every {unit}.", result.table(unit)) for unit in UNITS),
    ]
    if result.comparison is not None:
        caption = "Each gene's expected log predictive density under the two models (WAIC). Higher is better."
        parts[1:1] = [str(result.comparison)]
        parts.append(Table("comparison", caption, result.comparison.genes))
    return Section(title or _TITLE, parts, result.verdict)


def page(result: PredictiveCheck) -> Page:
    facts, summary = result.fit.facts(), dict[str, Any](draws=result.draws, misfits=len(result.misfits))
    if result.comparison is not None:
        facts.append(str(result.comparison))
        total, error = result.comparison.difference
        summary["comparison"] = {"models": result.comparison.names, "elpd_difference": total, "standard_error": error}
    return result.as_page(_TITLE, facts, **summary)
