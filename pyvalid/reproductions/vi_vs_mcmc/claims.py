"""Each claim of Bitsakis et al. beside what the runs found, and whether they bear it out."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from pyvalid.reproductions.vi_vs_mcmc import experiments as ways
from pyvalid.reproductions.vi_vs_mcmc.evidence import every, excess, median, share, within

type Claim = tuple[str, str, bool | None]
"""The claim, our result, and whether it is reproduced: None if there are too few genes to tell."""

# Two shares of genes differ notably if they are this far apart.
_NOTABLE = 0.1
# A fold change is well estimated if it is typically off by less than a quarter.
_MOST_BIAS = np.log2(1.25)


def lost(estimates: pd.DataFrame, way: str, kind: str = "switch") -> pd.Series:
    """For each gene of a kind, whether one way of fitting lost its switch."""
    return estimates.loc[(estimates["way"] == way) & estimates["kind"].str.startswith(kind), "lost"]


def tally(events: pd.Series) -> str:
    return f"{events.sum():,} of {len(events):,}"


def on_starts(starts: pd.DataFrame) -> Iterator[Claim]:
    """``starts`` has each switch gene's outcome from each kind of start. One that is still moving is not lost."""
    stuck, moving = starts == ways.STUCK, (starts == ways.MOVING).sum()
    told = {init: f"From {init}, {tally(stuck[init])} are lost and {moving[init]:,} still moving." for init in starts}
    yield (
        "VI from init_to_feasible often sticks in a local optimum, and from init_to_median it does not.",
        f"{told['feasible']} {told['median']}",
        within(excess(stuck["feasible"], stuck["median"]), low=_NOTABLE),
    )
    yield (
        "Starting from the median or uniformly makes little difference for switch genes.",
        f"{told['uniform']} {told['median']}",
        within(excess(stuck["uniform"], stuck["median"]), -_NOTABLE, _NOTABLE),
    )


def on_fits(estimates: pd.DataFrame) -> Iterator[Claim]:
    """``estimates`` is that of ``ViStudy``."""
    theirs, ours = lost(estimates, ways.PAPER_NUTS), lost(estimates, ways.REFERENCE)
    yield (
        "MCMC can stick in a local mode too.",
        f"The paper's NUTS lost {tally(theirs)} switches, and ours {tally(ours)}.",
        within(excess(theirs, ours), low=0),
    )

    linear = estimates[estimates["kind"].str.startswith("linear")]
    linear = linear.assign(right_sign=np.sign(linear["beta"]) == np.sign(linear["true_beta"]))
    nuts, vi, given = (linear[linear["way"] == way] for way in (ways.REFERENCE, ways.PAPER_VI, ways.GIVEN))
    yield (
        "The Linear model does well on linear genes.",
        f"NUTS has the right sign for {nuts['right_sign'].mean():.0%} of them and VI for "
        f"{vi['right_sign'].mean():.0%}. Their log2 fold changes are off by {nuts['log2_error'].median():+.2f} and "
        f"{vi['log2_error'].median():+.2f}, where up to {_MOST_BIAS:.2f} would count as doing well. Our defaults with "
        f"the true libraries are off by {given['log2_error'].median():+.2f}.",
        every(
            *(within(share(each["right_sign"]), low=0.9) for each in (nuts, vi)),
            *(within(median(each["log2_error"]), -_MOST_BIAS, _MOST_BIAS) for each in (nuts, vi)),
        ),
    )

    down, up, vi_down, vi_up = (
        lost(estimates, way, f"switch_{side}") for way in (ways.PAPER_NUTS, ways.PAPER_VI) for side in ("down", "up")
    )
    yield (
        "The Switch model fits switch_up genes, but not switch_down genes.",
        f"The paper's NUTS lost {tally(down)} down and {tally(up)} up, and its VI {tally(vi_down)} and {tally(vi_up)}.",
        within(excess(down, up), low=_NOTABLE),
    )


def on_vi(betas: Mapping[str, pd.DataFrame]) -> Iterator[Claim]:
    """``betas`` has, for each model, the comparison of VI's beta with NUTS's for every gene."""
    own = pd.concat([table[table["kind"].str.startswith(name)] for name, table in betas.items()])
    agree, ratios = own["shift"].abs() < 0.5, pd.concat(betas)["sd_ratio"]
    estimate, uncertainty = (own[quantity] == "safe" for quantity in ("estimate", "uncertainty"))
    yield (
        "VI and MCMC agree on the means, for genes of the model's own kind.",
        f"The means of beta are within half a posterior sd for {agree.mean():.0%} of those genes.",
        within(share(agree), low=0.75),
    )
    yield (
        "VI always underestimates the variance.",
        f"Its sd of beta is the smaller in {(ratios < 1).mean():.0%} of fits; the median ratio is "
        f"{ratios.median():.2f}.",
        within(share(ratios < 1), low=0.9),
    )
    yield (
        "VI is safe for most genes, with care.",
        f"For genes of the model's own kind, its estimate of beta is shown to be safe for {estimate.mean():.0%}, and "
        f"its uncertainty for {uncertainty.mean():.0%}.",
        every(within(share(estimate), low=0.5), within(share(uncertainty), low=0.5)),
    )


def on_correlations(freq_and_beta: pd.Series, pairs_per_data_set: float) -> Claim:
    return (
        "Parameters are correlated: 43 significant pairs, with freq and beta as far as -0.74.",
        f"{pairs_per_data_set:.0f} significant pairs in a data set, after Holm's adjustment. For freq and beta the "
        f"median is {freq_and_beta.median():.2f}.",
        within(median(freq_and_beta), high=-0.3),
    )
