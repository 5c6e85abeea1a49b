"""``variable``: highly and lowly variable genes, the variance decomposition and the mean-dispersion trend."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.analysis import calls
from pyvalid.analysis.annotation import Analysis, Annotation
from pyvalid.analysis.calls import Calls, Rule
from pyvalid.analysis.draws import load_basics, median, medians, pieces, pooled, rows
from pyvalid.analysis.outliers import rests_on_one_cell
from pyvalid.analysis.shares import FROM_NU, OVERALL, Noise, decompose, theta_caveat, theta_is_inflated
from pyvalid.errors import InputError
from pyvalid.files import PathLike
from pyvalid.models.basics import Basics
from pyvalid.models.trend import design_matrix
from pyvalid.posterior.fit import Fit
from pyvalid.report import gene_figures
from pyvalid.report.page import Page, Picture, Section, Table

HIGH, LOW = "highly variable", "lowly variable"
_MEASURES = {"epsilon": "epsilon", "share": "biological_share", "share-from-nu": "biological_share"}
_PERCENTILE = 0.9
_SHARE_CUTS = (0.6, 0.2)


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

    @property
    def highly_variable(self) -> pd.Index:
        return self.genes.index[self.genes["call"] == HIGH]

    @property
    def lowly_variable(self) -> pd.Index:
        """The least variable first."""
        return self.genes.index[self.genes["call"] == LOW][::-1]

    @cached_property
    def shares(self) -> pd.DataFrame:
        """The variance decomposition, in columns (scope, part): ``shares["overall"]``, ``shares["batch 1"]``."""
        return decompose(self.fit)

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
        genes, measure = self.genes, _MEASURES[self.by]
        warnings = calls.convergence_warnings(self.fit)
        if self.by != "epsilon":
            warnings.append(
                f"These calls are by variance share (--by {self.by}), which also follows a gene's mean. Calls by "
                f"epsilon, from a fit with the regression, do not. {theta_caveat(self.fit)}"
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
            theta_caveat(self.fit),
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
            advice=" ".join(warnings)
            or "That rate assumes that the model describes the counts. Check it with `pyvalid ppc`.",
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


def variable(
    fit: Fit | PathLike,
    *,
    by: str | None = None,
    percentile: float | None = None,
    high: float | None = None,
    low: float | None = None,
    efdr: float = 0.1,
    min_prob: float = calls.MIN_PROB,
    min_ess: float = calls.MIN_ESS,
) -> Variable:
    """Find the highly and the lowly variable genes.

    Parameters
    ----------
    by
        ``"epsilon"``, the residual over-dispersion, is the default if the fit has it. Otherwise it is ``"share"``,
        BASiCS's biological share of the variance, or ``"share-from-nu"`` where the prior has inflated theta.
    percentile
        Put the thresholds at this quantile of the genes' estimates, and at 1 minus it. 0.9 is the default for epsilon.
    high, low
        The thresholds themselves. For shares they default to 0.6 and 0.2.
    efdr
        The most that the expected false discovery rate of each list may be.
    min_prob, min_ess
        A call needs a probability above ``min_prob``, and a test needs an effective sample size of ``min_ess``.
    """
    rule, fit = Rule(efdr, min_prob, min_ess), load_basics(fit)
    by = by or ("epsilon" if "epsilon" in fit.draws else "share-from-nu" if theta_is_inflated(fit) else "share")
    draws_of, blocks = _measure(fit, by)
    genes = pd.DataFrame({name: medians(fit, name) for name in ("mu", "delta")}, index=fit.counts.genes)
    parts = list(pieces(len(genes), len(pooled(fit, "mu"))))
    genes[_MEASURES[by]] = estimates = np.concatenate([median(draws_of(which)) for which in parts])

    rare = calls.too_rare(calls.cells_seen(fit))
    unmixed = np.isnan(estimates) | np.any([rule.unmixed(fit, name) for name in blocks], axis=0)
    reason = calls.reasons([rare, (calls.LOW_ESS, unmixed)])
    cuts = _thresholds(by, estimates[~rare[1] & ~np.isnan(estimates)], percentile, high, low)
    tails = [[(draws > cuts[HIGH]).mean(axis=1), (draws < cuts[LOW]).mean(axis=1)] for draws in map(draws_of, parts)]
    genes["prob_high"], genes["prob_low"] = np.where(reason == "", np.concatenate(tails, axis=1), np.nan)
    found = {HIGH: rule.call(genes["prob_high"].to_numpy()), LOW: rule.call(genes["prob_low"].to_numpy())}
    kinds = [reason != "", found[HIGH].called, found[LOW].called]
    genes["one_cell"] = rests_on_one_cell(fit)
    genes = genes.assign(call=np.select(kinds, [calls.NOT_TESTED, HIGH, LOW], calls.NO_CALL), reason=reason)
    order = np.lexsort([-estimates, (genes["prob_low"] - genes["prob_high"]).to_numpy()])
    return Variable(fit, genes.iloc[order], by, cuts, rule, found)


def _measure(fit: Fit, by: str) -> tuple[Callable[[slice], NDArray[np.float64]], list[str]]:
    """A function for the (gene, draw) values that are tested, and the blocks that they come from."""
    if by not in _MEASURES:
        raise InputError(f"--by is one of {', '.join(_MEASURES)}, not {by!r}.")
    if by != "epsilon":
        noise = Noise.overall(fit) if by == "share" else Noise.from_nu(fit)
        return lambda which: noise.shares(rows(fit, "mu", which), rows(fit, "delta", which))[0], ["mu", "delta"]
    if "epsilon" not in fit.draws:
        raise InputError("This fit has no regression, so no epsilon. Give --by share, or fit with --regression.")
    return lambda which: rows(fit, "epsilon", which), ["epsilon"]


def _thresholds(
    by: str, estimates: NDArray, percentile: float | None, high: float | None, low: float | None
) -> dict[str, float]:
    if percentile is not None and not 0.5 <= percentile < 1:
        raise InputError(f"--percentile must be at least 0.5 and below 1, such as 0.9, not {percentile}.")
    if None not in (percentile, high, low):
        raise InputError("--percentile plays no part once --high and --low are given. Leave it out.")
    for name, value in {"high": high, "low": low}.items():
        if value is not None and not (0 < value < 1 if by != "epsilon" else np.isfinite(value)):
            wanted = "a share between 0 and 1" if by != "epsilon" else "a number"
            raise InputError(f"With --by {by}, --{name} must be {wanted}, not {value}.")
    if not estimates.size:
        raise InputError("No gene of this fit is seen in two cells, so none can be tested.")
    level = percentile or _PERCENTILE
    usual = _SHARE_CUTS if by != "epsilon" and percentile is None else np.quantile(estimates, [level, 1 - level])
    cuts = {HIGH: float(usual[0] if high is None else high), LOW: float(usual[1] if low is None else low)}
    if cuts[LOW] > cuts[HIGH]:
        raise InputError(
            f"The low threshold ({cuts[LOW]:.3g}) is above the high one ({cuts[HIGH]:.3g}). Give both --high and --low."
        )
    return cuts
