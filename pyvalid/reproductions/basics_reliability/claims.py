"""Each claim of Li et al. (2021) beside what the experiments found. Nothing here assumes their outcome."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from pyvalid.checks.recovery.estimates import BAND
from pyvalid.checks.recovery.result import LEVELS
from pyvalid.reproductions.basics_reliability.between_runs import spread_table
from pyvalid.reproductions.basics_reliability.experiments import PATCHED, PREPROCESSING, STOCK, VARIANTS, Experiments

# theta is one test, chosen in advance by the paper, so it is held to the plain level.
_LEVEL = 0.01
# Runs differ clearly more if they do so by this factor.
_CLEARLY_MORE = 1.5
_PAPER_MISSES = {"no regression": ("Fig 1", 100, 11, 53), "regression": ("Fig 2", 98, 10, 48)}


def claims(found: Experiments) -> pd.DataFrame:
    parts = _recovery(found), _predictions(found), _contamination(found), _calibration(found)
    return pd.DataFrame([row for part in parts for row in part], columns=["where", "paper", "here"])


def theta_table(found: Experiments) -> pd.DataFrame:
    rows = {
        key: {
            "simulations": len(each.runs.records),
            "mean_cells": each.simulations["cells"].mean(),
            **each.blocks.loc["theta", ["mean_rank", "shift_sd", "p_pooled", "short_ess", "verdict", "reading"]],
        }
        for key, each in found.theta.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["engine", "data"])


def theta_finding(found: Experiments) -> tuple[bool, str]:
    """Whether theta is too low after the preprocessing and only then, for every engine; and that in words."""
    whole, dropped = ([each for key, each in found.theta.items() if key[1] == data] for data in PREPROCESSING)
    engines = " and ".join(each.engine for each in whole)
    ranks = [" and ".join(f"{each.ranks['theta'].mean:.2f}" for each in runs) for runs in (whole, dropped)]
    figures = (
        f"With {engines} its mean rank is {ranks[0]} on whole data sets, and {ranks[1]} once empty cells are gone."
    )
    explained = all(
        each.blocks.loc["theta", "p_pooled"] < _LEVEL and each.ranks["theta"].mean > 0.5 for each in dropped
    )
    if explained and all("theta" in each.with_verdict("pass") for each in whole):
        return True, f"theta fails calibration as in the paper, but only after the paper's preprocessing. {figures}"
    return False, f"These runs do not single out the preprocessing as the cause of theta's failure. {figures}"


def spread_finding(found: Experiments) -> tuple[bool | None, str]:
    """Whether the stale design matrix explains why runs differ more under regression (None without R), and in words."""
    spread, (plain, trend) = spread_table(found.between_runs)["log_spread"], VARIANTS
    text = " ".join(
        f"With {engine} it varies by {spread[engine, trend]:.1%}, against {spread[engine, plain]:.1%} without."
        for engine, variant in spread.index
        if variant == plain
    )
    if (STOCK, trend) not in spread:
        return None, f"{text} The paper's runs were of BASiCS, which --with-r adds."
    if spread[STOCK, trend] < _CLEARLY_MORE * spread[STOCK, plain]:
        return False, f"{text} So BASiCS's runs do not differ clearly more here."
    explained = bool(spread[STOCK, trend] > _CLEARLY_MORE * spread[PATCHED, trend])
    cause = "is the cause" if explained else "does not account for it"
    control = f"The same steps with a current design matrix give {spread[PATCHED, trend]:.1%}"
    return explained, f"{text} {control}, so BASiCS's stale one {cause}."


def _recovery(found: Experiments) -> Iterator[tuple[str, str, str]]:
    widths = {}
    for variant, (figure, genes, missed_89, missed_50) in _PAPER_MISSES.items():
        result = found.recoveries[variant]
        delta, over_all = result.parameters["delta"], result.blocks.loc["delta"]
        missed = {level: int((~delta[f"inside_{level}"]).sum()) for level in LEVELS}
        widths[variant] = (delta["high_89"] - delta["low_89"]).median(), delta["truth"].median()
        yield (
            figure,
            f"With {variant}, {missed_89} of {genes} true deltas miss the 89% interval, and {missed_50} the 50%.",
            f"{missed[89]} and {missed[50]} of {len(delta)}. Over {len(result.runs.records)} data sets the intervals "
            f"hold {over_all['coverage_89']:.0%} and {over_all['coverage_50']:.0%}; 89% and 50% would be exact.",
        )
    yield (
        "Fig 2",
        "With regression most intervals of delta are narrower, where the true delta is small.",
        " ".join(
            f"With {variant} the median width is {width:.2f}, at a median true delta of {truth:.2f}."
            for variant, (width, truth) in widths.items()
        ),
    )
    spreads = []
    for variant, result in found.recoveries.items():
        delta = result.parameters["delta"]
        outside = (np.abs(delta["median"] / delta["truth"] - 1) > BAND).mean()
        spread = result.blocks.loc["delta", "median_spread_sd"]
        spreads.append(
            f"With {variant}, a median of delta varies between runs by {spread:.2f} posterior sd, and {outside:.0%} "
            "are outside the band."
        )
    yield "Fig 3", "Medians vary between runs, and some are over 20% from the truth.", " ".join(spreads)
    yield "Fig 3", "With regression the median of delta varies more between runs.", spread_finding(found)[1]
    yield (
        "Conclusion",
        "The median may misorder genes by delta. Other point estimates should be explored.",
        found.recoveries[next(iter(VARIANTS))].best_estimates("delta"),
    )


def _predictions(found: Experiments) -> Iterator[tuple[str, str, str]]:
    gains = []
    for variant, result in found.predictions.items():
        assert result.comparison is not None
        gain, error = result.comparison.difference
        gains.append(
            f"{gain if VARIANTS[variant] else -gain:+.1f} (standard error {error:.1f}) on the data made with {variant}"
        )
    yield (
        "Figs 4, 5",
        "The regression model predicts better, judged by four counts of each model's own data set.",
        f"On the same counts, the regression's gain in expected log predictive density is {', and '.join(gains)}.",
    )


def _contamination(found: Experiments) -> Iterator[tuple[str, str, str]]:
    result = found.contamination
    mu, delta = (result.genes.xs(name, level="block") for name in ("mu", "delta"))
    yield (
        "Fig 6",
        "The contamination leaves mu largely unaffected.",
        f"mu moves by {result.blocks.loc['mu', 'distance']:.2f} posterior sd (root mean square), and by "
        f"{mu['shift'].abs().max():.2f} at most.",
    )
    yield (
        "Fig 6, Table I",
        "It moves delta for some genes, and not for others.",
        f"delta moves by {result.blocks.loc['delta', 'distance']:.2f} posterior sd, and by "
        f"{delta['shift'].abs().max():.2f} at most. {delta['moved'].sum()} of {len(delta)} genes move by over "
        f"{result.margin:g} beyond doubt.",
    )
    assert result.truth is not None
    errors = []
    for label, model in result.questions[0].models.items():
        error = np.log(result.pooled(model, "delta").interval[0] / result.truth["delta"])
        errors.append(f"{np.sqrt(np.mean(error**2)):.2f} at {label}")
    yield (
        "Fig 6",
        "The estimate of delta worsens as the contamination leaves its true value of 0.",
        f"Over all genes the root-mean-square log error of the median is {', '.join(errors)}.",
    )


def _calibration(found: Experiments) -> Iterator[tuple[str, str, str]]:
    for figure, (variant, result) in zip(["Fig 7", "Fig 8"], found.calibrations.items(), strict=True):
        blocks = result.blocks.loc[["mu", "delta", "phi", "nu", "s"]]
        theta, first = result.blocks.loc["theta"], ", ".join(blocks.index[blocks["p_first"] < _LEVEL])
        pooled = ", ".join(f"{name} ({row.reading})" for name, row in blocks.iterrows() if row.verdict == "fail")
        unjudged = ", ".join(blocks.index[blocks["verdict"] == "inconclusive"])
        yield (
            figure,
            f"With {variant}, theta's ranks are far from uniform: it is underestimated.",
            f"Its mean rank is {theta['mean_rank']:.2f} (p = {theta['p_pooled']:.1g}); above 0.5 is underestimation.",
        )
        yield (
            figure,
            "The other parameters are close to uniform, judged by the first gene and cell.",
            f"By the first gene and cell, at the 1% level, these depart: {first or 'none'}. By every gene and cell: "
            f"{pooled or 'none'}." + f" Not judged: {unjudged}." * bool(unjudged),
        )
    yield "Conclusion", "theta's failure calls for improving that part of the model.", theta_finding(found)[1]
