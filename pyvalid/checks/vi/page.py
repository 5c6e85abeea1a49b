"""The words and figures of ``vi_check``."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pyvalid.checks.crosscheck.figures import marginals
from pyvalid.checks.repeats import DIVERGENCE_ADVICE
from pyvalid.checks.vi import correlations, figures
from pyvalid.checks.vi.comparison import DIVERGED, MOST_EXCEPTIONS, ViComparison
from pyvalid.checks.vi.result import ViCheck
from pyvalid.posterior.importance import K_HAT_LIMIT
from pyvalid.report.page import Page, Picture, Section, Table

_JOINTS = 3
_CAPTIONS = {
    "models": f"Above a Pareto k-hat of {K_HAT_LIMIT}, VI's tails are too light for importance sampling to correct. It "
    "needs no MCMC, but it can be high where means and sds are right, so it is not part of the verdict.",
    "genes": "Each gene, the unsafe ones first.",
    "correlations": "Pearson correlations within each gene and cell. p_mcmc tests MCMC's against 0 and p_missed "
    "against VI's, with Holm's adjustment. One is missed if that is significant and the gap is over "
    f"{correlations.MARGIN}.",
    "decisions": "Genes called with 95% probability, by both fits or by one.",
    "parameters": "Every parameter.",
}


def headline(check: ViCheck) -> str:
    first, *_ = check.comparisons.values()
    counted, rest = (_readings(check, check.blocks["in_verdict"] == side) for side in (True, False))
    states, what = check.genes["vi"], "genes" if "" in check.comparisons else "fits of a gene"
    name = f"{first.vi.run.details.get('guide', '')} VI".strip()
    return (
        f"Against {first.mcmc.run.engine}, {name} is {counted}. It is safe for "
        f"{(states == 'safe').sum():,} of {len(states):,} {what}, and unsafe for {(states == 'unsafe').sum():,}."
    ) + (f" Outside the verdict, it is {rest}." if rest else "")


def _readings(check: ViCheck, rows: pd.Series) -> str:
    return "; ".join(filter(None, (check.readings(verdict, rows) for verdict in ("pass", "fail", "inconclusive"))))


def advice(check: ViCheck) -> str:
    first, *_ = check.comparisons.values()
    if check.verdict == "pass":
        others = f" Use MCMC for {', '.join(failed)}." if (failed := check.with_verdict("fail")) else ""
        return f"VI can stand in for MCMC for the genes, but for any that the table of genes marks unsafe.{others}"
    if check.verdict == "inconclusive" and (check.blocks["reading"] == DIVERGED).any():
        return DIVERGENCE_ADVICE
    if check.verdict == "inconclusive":
        return "No fault was found, but the fits are too short to rule one out. Run again with more --draws."
    text = "Use VI only for what is safe, and MCMC for the rest. The table of genes says which."
    if first.vi.run.details.get("guide") == "mean-field":
        text += " The structured guide keeps the correlations that this one drops."
    if first.mcmc.run.engine == "basics":
        text += " Stock BASiCS has departures of its own, so crosscheck it against gibbs before blaming VI."
    return text


def section(check: ViCheck, title: str) -> Section:
    single = 2 * check.margin
    method = (
        "shift is the root-mean-square distance between the means, in MCMC's sds and less Monte Carlo error, and "
        "sd_ratio the median of VI's sd over MCMC's. Positive parameters are on the log scale. A parameter is safe "
        f"within a shift of {single:g} and a ratio of {np.exp(-single):.2f} to {np.exp(single):.2f}; a large block "
        f"within half of that, with at most {MOST_EXCEPTIONS:.0%} unsafe. An exact fit fails at most "
        f"{check.false_alarm:.1%} of the time. The verdict is about the rows marked in_verdict: the genes'."
    )
    tables = [Table(name, _CAPTIONS.get(name, method), table) for name, table in check.tables.items()]
    pictures = [picture for name, each in check.comparisons.items() for picture in _pictures(name, each)]
    return Section(title or "VI against MCMC", [check.headline, *tables[:2], *pictures, *tables[2:]], check.verdict)


def page(check: ViCheck) -> Page:
    comparisons = list(check.comparisons.values())
    facts = dict.fromkeys(line for each in comparisons for line in each.mcmc.facts() + each.vi.facts()[1:])
    summary = {"margin": check.margin, "models": check.models.to_dict("index")}
    return check.as_page("Variational inference against MCMC", list(facts), comparisons[0].mcmc.model, **summary)


def _pictures(model: str, comparison: ViComparison) -> list[Picture]:
    fits, tables = (comparison.mcmc, comparison.vi), comparison.parameters
    errors = {name: np.hypot(table["shift"], np.log(table["sd_ratio"])) for name, table in tables.items()}
    engines = fits[0].run.engine, fits[1].run.engine
    pictures = [
        Picture(
            "means",
            "Posterior means.",
            lambda: figures.identity(tables, fits, "mean"),
            "Posterior means, by VI and by MCMC",
        ),
        Picture(
            "variances",
            "Below the line VI is too sure.",
            lambda: figures.identity(tables, fits, "variance"),
            "Posterior variances, by VI and by MCMC",
        ),
        Picture(
            "marginals",
            "Where VI is worst in each block.",
            lambda: marginals(errors, fits, engines),
            "Where VI is worst",
        ),
    ]
    if len(pairs := comparison.correlations.dropna().drop_duplicates(["first", "second"]).head(_JOINTS)):
        sides = list(pairs[["first", "second", "name"]].itertuples(index=False))
        caption = "Where the correlations differ most. Contours hold 50% and 90%."
        pictures.append(Picture("joints", caption, lambda: figures.joints(fits, sides), "Joint posteriors"))
    caption = "Each gene's k-hat, against its error. The dashes are the usual limit."
    pictures.append(
        Picture("k-hat", caption, lambda: figures.k_hat(comparison.genes), "Pareto k against the error of VI")
    )
    named = [replace(each, name=f"{model}-{each.name}", caption=f"{model}: {each.caption}") for each in pictures]
    return named if model else pictures


def methods(result: ViCheck) -> str:
    return (
        "Following Bitsakis et al., a variational approximation was compared with Markov chain Monte Carlo on the same "
        f"counts and priors, in every parameter's mean and spread, with a margin of {result.margin:g} posterior sd. "
        "Each gene's approximation also has a Pareto k diagnostic (Vehtari et al. 2024)."
    )
