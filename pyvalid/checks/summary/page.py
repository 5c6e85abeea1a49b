"""The words and the figure of ``summary``."""

from pyvalid.checks.summary.figures import traces
from pyvalid.checks.summary.result import Summary
from pyvalid.report import glossary
from pyvalid.report.methods import CONVERGENCE, of_fit
from pyvalid.report.page import Page, Picture, Section, Table


def headline(summary: Summary) -> str:
    if summary.fit.converged or summary.fit.convergence.divergences:
        return str(summary.fit.convergence)
    short, total = summary.blocks[["unconverged", "parameters"]].sum()
    names = ", ".join(summary.with_verdict("inconclusive"))
    return f"The fit has not converged. {short:,} of its {total:,} parameters fall short, in {names}."


def advice(summary: Summary) -> str:
    fit = summary.fit
    if not fit.converged:
        longer = "" if fit.convergence.divergences else " Fit again with more --draws."
        return f"Do not rely on the parameters that the tables mark as not converged.{longer}"
    if "guide" in fit.run.details:
        return "These draws are approximate, and convergence does not show how close they are. Run vi-check."
    if fit.run.notes:
        return " ".join(["The diagnostics pass, but weigh this before you use the estimates.", *fit.run.notes])
    return (
        "The chains agree and are long enough, so the estimates can be used. To see whether they come from the "
        "stated posterior run audit on this fit, and to see whether the model suits the counts, ppc."
    )


def section(summary: Summary, title: str) -> Section:
    caption = "Each block's parameter with the least ESS. The chains (colours) should overlap and show no drift."
    table = Table(
        "convergence", "Bulk effective sample size (ESS) and R-hat, by block.", summary.fit.convergence.table()
    )
    picture = Picture("traces", caption, lambda: traces(summary.fit), "Traces of the chains")
    return Section(title or "Convergence", [str(summary.fit.convergence), table, picture], summary.verdict)


def page(summary: Summary) -> Page:
    caption = f"Posterior of {{}}, with its {summary.prob:.0%} highest-density interval."
    estimates = [Table(name, caption.format(name), summary[name]) for name in summary.blocks.index]
    return Page(
        title="Summary of a fit",
        verdict=summary.verdict,
        headline=summary.headline,
        advice=summary.advice,
        facts=summary.fit.facts(),
        terms=glossary.terms(summary.fit.model),
        sections=[summary.section(), Section("Estimates", estimates)],
        summary={"parameters": summary.blocks.to_dict("index")},
    )


def methods(result: Summary) -> str:
    return f"{of_fit(result.fit)} {CONVERGENCE} Intervals are {result.prob:.0%} highest-density intervals."
