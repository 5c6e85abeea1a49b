"""What ``vi-check`` found: its tables, its verdict and its page."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pyvalid.checks.verdicts import BlockCheck
from pyvalid.checks.vi import correlations, figures
from pyvalid.checks.vi.comparison import MOST_EXCEPTIONS, Comparison
from pyvalid.posterior.importance import K_HAT_LIMIT, gene_k_hat
from pyvalid.report.page import Page, Picture, Section, Table

_JOINTS = 3


@dataclass(frozen=True, eq=False, repr=False)
class ViCheck(BlockCheck):
    comparisons: Mapping[str, Comparison]
    """One for each model. A lone model has the name ""."""
    margin: float
    false_alarm: float

    def _stacked(self, what: str) -> pd.DataFrame:
        tables = {name: getattr(comparison, what) for name, comparison in self.comparisons.items()}
        return tables[""] if "" in tables else pd.concat(tables, names=["model"])

    @cached_property
    def blocks(self) -> pd.DataFrame:
        """A row for each block of each model, and for each model's correlations."""
        table = self._stacked("blocks")
        return table if "" in self.comparisons else table.set_axis(table.index.map(" ".join).rename("block"))

    @cached_property
    def genes(self) -> pd.DataFrame:
        """A row for each gene (of each model). Its column ``vi`` is safe, unsafe or unclear."""
        return self._stacked("genes")

    @cached_property
    def correlations(self) -> pd.DataFrame:
        table = self._stacked("correlations")
        return table if "" in self.comparisons else table.reset_index("model").reset_index(drop=True)

    @property
    def models(self) -> pd.DataFrame:
        """A row for each model: its genes' safety, k-hat, and both wall times."""
        rows = {}
        for name, each in self.comparisons.items():
            states, k_hat = (self.genes.loc[name] if name else self.genes)["vi"], gene_k_hat(each.vi)
            rows[name or str(each.mcmc.model)] = {
                **{f"{state}_genes": int((states == state).sum()) for state in ("safe", "unclear", "unsafe")},
                "median_k_hat": np.median(k_hat),
                "high_k_hat": np.nan if np.isnan(k_hat).all() else int((~(k_hat <= K_HAT_LIMIT)).sum()),
                "joint_k_hat": each.vi.run.details.get("k_hat"),
                "missed_correlations": int(each.correlations["missed"].sum()),
                "mcmc_seconds": each.mcmc.run.seconds,
                "vi_seconds": each.vi.run.seconds,
            }
        return pd.DataFrame.from_dict(rows, "index").rename_axis("model")

    @property
    def headline(self) -> str:
        first = next(iter(self.comparisons.values()))
        found = "; ".join(filter(None, (self.readings(verdict) for verdict in ("pass", "fail", "inconclusive"))))
        states, what = self.genes["vi"], "genes" if "" in self.comparisons else "fits of a gene"
        guide = first.vi.run.details.get("guide", "")
        return (
            f"Against {first.mcmc.run.engine}, {f'{guide} VI'.strip()} is {found}. It is safe for "
            f"{(states == 'safe').sum():,} of {len(states):,} {what}, and unsafe for {(states == 'unsafe').sum():,}."
        )

    @property
    def advice(self) -> str:
        first = next(iter(self.comparisons.values()))
        if self.verdict == "pass":
            return "VI can stand in for MCMC on these data, but for any gene that the table of genes marks unsafe."
        if self.verdict == "inconclusive":
            return "No fault was found, but the fits are too short to rule one out. Run again with more --draws."
        advice = "Use VI only for what is safe, and MCMC for the rest. The table of genes says which."
        if first.vi.run.details.get("guide") == "mean-field":
            advice += " The structured guide keeps the correlations that this one drops."
        if first.mcmc.run.engine == "basics":
            advice += " Stock BASiCS has departures of its own, so crosscheck it against gibbs before blaming VI."
        return advice

    def section(self, title: str = "VI against MCMC") -> Section:
        single = 2 * self.margin
        method = (
            "shift is the root-mean-square distance between the means, in MCMC's sds and less Monte Carlo error, and "
            "sd_ratio the median of VI's sd over MCMC's. Positive parameters are on the log scale. A parameter is safe "
            f"within a shift of {single:g} and a ratio of {np.exp(-single):.2f} to {np.exp(single):.2f}; a large block "
            f"within half of that, with at most {MOST_EXCEPTIONS:.0%} unsafe. An exact fit fails at most "
            f"{self.false_alarm:.1%} of the time."
        )
        k_hat = (
            f"Above a Pareto k-hat of {K_HAT_LIMIT}, VI's tails are too light for importance sampling to correct. It "
            "needs no MCMC, but it can be high where means and sds are right, so it is not part of the verdict."
        )
        missed = (
            "Pearson correlations within each gene and cell. p_mcmc tests MCMC's against 0 and p_missed against VI's, "
            f"with Holm's adjustment. One is missed if that is significant and the gap is over {correlations.MARGIN}."
        )
        genes = self.genes.sort_values(
            "vi", key=lambda states: states.map(["unsafe", "unclear", "safe"].index), kind="stable"
        )
        parameters = {name: pd.concat(each.parameters, names=["block"]) for name, each in self.comparisons.items()}
        parts: list[str | Picture | Table] = [
            self.headline,
            Table("blocks", method, self.blocks),
            Table("models", k_hat, self.models),
            *(picture for name, each in self.comparisons.items() for picture in _pictures(name, each)),
            Table("genes", "Each gene, the unsafe ones first.", genes),
            Table("correlations", missed, self.correlations),
        ]
        if len(decisions := self._stacked("decisions")):
            parts.append(Table("decisions", "Genes called with 95% probability, by both fits or by one.", decisions))
        every = parameters[""] if "" in parameters else pd.concat(parameters, names=["model"])
        return Section(title, [*parts, Table("parameters", "Every parameter.", every)], self.verdict)

    def page(self) -> Page:
        facts = [line for each in self.comparisons.values() for line in each.mcmc.facts() + each.vi.facts()[1:]]
        return self.as_page(
            "Variational inference against MCMC",
            list(dict.fromkeys(facts)),
            next(iter(self.comparisons.values())).mcmc.model,
            margin=self.margin,
            models=self.models.to_dict("index"),
        )


def _pictures(model: str, comparison: Comparison) -> list[Picture]:
    fits, tables = (comparison.mcmc, comparison.vi), comparison.parameters
    pairs = comparison.correlations.dropna().drop_duplicates(["first", "second"]).head(_JOINTS)

    def joints() -> Any:
        sides = [(row["first"], row["second"], row["name"]) for row in pairs.to_dict("records")]
        draws = [
            [[correlations.pair_draws(fit, block, name) for block in pair] for fit in fits] for *pair, name in sides
        ]
        return figures.joints(fits, sides, draws)

    pictures = [
        Picture("means", "Posterior means.", lambda: figures.identity(tables, fits, "mean")),
        Picture("variances", "Below the line VI is too sure.", lambda: figures.identity(tables, fits, "variance")),
        Picture("marginals", "Where VI is worst in each block.", lambda: figures.marginals(tables, fits)),
        *[Picture("joints", "Where the correlations differ most. Contours hold 50% and 90%.", joints)]
        * (len(pairs) > 0),
        Picture(
            "k-hat",
            "Each gene's k-hat, against its error. The dashes are the usual limit.",
            lambda: figures.k_hat(comparison.genes),
        ),
    ]
    named = [replace(each, name=f"{model}-{each.name}", caption=f"{model}: {each.caption}") for each in pictures]
    return named if model else pictures
