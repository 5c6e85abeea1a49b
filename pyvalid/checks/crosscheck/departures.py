"""Which known behaviour of stock BASiCS matches a comparison that did not pass. docs/methods/differences.md lists them.

It asks which engine made a Fit, but it never changes a verdict.
"""

from collections.abc import Mapping
from typing import cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.data.counts import Counts
from pyvalid.models.basics.model import Basics
from pyvalid.models.basics.priors import starting_log_mu
from pyvalid.models.basics.trend import design_matrix
from pyvalid.posterior.excerpts import has_counts
from pyvalid.posterior.fit import Fit
from pyvalid.support.errors import some

_CANDIDATE_SHARE = 0.2
_WIDER = 1.1
# Far above the rounding of float32 draws, and far below the gap that a stale design matrix leaves.
_ROUNDING = 1e-3

SLOW_PHI = (
    "BASiCS's slow phi: it proposes every cell's phi in one joint move, so phi barely mixes and holds the other cell "
    "parameters back. The engine basics-patched mixes them faster."
)
STALE_DESIGN = (
    "BASiCS's stale design matrix: its regression sampler stops refreshing it after burn-in. So the chain's target is "
    "not the stated posterior, and depends on the seed."
)
REFERENCE_GENE = (
    "BASiCS's reference gene: without spike-ins one gene at a time absorbs the constraint, and its own counts are left "
    "out."
)

type Tables = Mapping[str, pd.DataFrame]


def explain(first: Fit, second: Fit, blocks: pd.DataFrame, parameters: Tables) -> list[str]:
    """A paragraph for each match, from the ``blocks`` and ``parameters`` of the two fits' Crosscheck."""
    unsettled = {name: parameters[name] for name in blocks.index[blocks["verdict"] != "pass"]}
    # A block whose chains were too short to compare says nothing about their target.
    measured = {name: table for name, table in unsettled.items() if pd.notna(blocks.loc[name, "mean_distance"])}
    found: list[str | None] = []
    for fit, side, other in [(first, "first", "second"), (second, "second", "first")]:
        if unsettled and fit.run.engine == "basics":
            model = cast(Basics, fit.model)  # BASiCS fits no other
            found += [
                _assumed_priors(fit, first, second) if (blocks["verdict"] == "fail").any() else None,
                _slow_cells(fit, model, blocks, unsettled, side, other),
                _stale_design(fit, model, measured),
                _reference_genes(fit, model, measured, side, other),
                _missing_genes(fit, unsettled),
            ]
    return list(dict.fromkeys(filter(None, found)))


def estimated_by_basics(*fits: Fit) -> set[str]:
    """Priors of converted chains that BASiCS took from the data by its own rule, which is not quite pyvalid's."""
    return {name for fit in fits for name in fit.run.details.get("estimated_by_basics", ())}


def design_gap(fit: Fit, model: Basics) -> NDArray[np.floating]:
    """For each gene, the root-mean-square gap between the stored epsilon and log delta less the trend at its mu."""
    gaps = []
    for draw in np.linspace(0, fit.draws.sizes["draw"] - 1, 20, dtype=int):
        values = {name: value.astype(float) for name, value in fit.values(0, draw).items()}
        design = design_matrix(np.log(values["mu"]), model.priors.locations, model.priors.width)
        gaps.append(values["epsilon"] - (np.log(values["delta"]) - values["beta"] @ design))
    return np.sqrt(np.mean(np.square(gaps), axis=0))


def reference_candidates(counts: Counts) -> NDArray[np.bool_]:
    """The fifth of the genes whose starting log mu is nearest the mean: approximate if BASiCS chose its own start."""
    log_mu, seen = starting_log_mu(counts, spikes=False), counts.matrix.sum(axis=1) > 0
    distance = np.where(seen, np.abs(log_mu - log_mu[seen].mean()), np.inf)
    return distance.argsort().argsort() < max(1, round(_CANDIDATE_SHARE * len(log_mu)))


def _assumed_priors(fit: Fit, first: Fit, second: Fit) -> str | None:
    if not fit.run.details.get("converted"):
        return None
    text = "The BASiCS chain's priors were assumed. If its run had others, convert it again with --prior."
    ours, theirs = (each.model.describe().get("priors", {}) for each in (first, second))
    both = [name for name in sorted(estimated_by_basics(fit)) if None not in (ours.get(name), theirs.get(name))]
    if unequal := [name for name in both if not np.allclose(ours[name], theirs[name])]:
        text += (
            f" The two fits also differ in {', '.join(unequal)}, since BASiCS's defaults are not pyvalid's. That alone "
            "can move the posterior. `pyvalid convert --refit` makes a fit with the chain's own values."
        )
    return text


def _slow_cells(fit: Fit, model: Basics, blocks: pd.DataFrame, unsettled: Tables, side: str, other: str) -> str | None:
    unsure = [name for name in ("phi", "nu", "s", "theta") if blocks["verdict"].get(name) == "inconclusive"]
    slow = [name for name in unsure if unsettled[name][f"{side}_ess"].min() <= unsettled[name][f"{other}_ess"].min()]
    if not (model.spikes and slow and fit.convergence.unconverged("phi").any()):
        return None
    ess = fit.convergence.ess["phi"]
    return (
        f"The result for {', '.join(slow)} matches {SLOW_PHI} Here phi's median ESS is {np.median(ess):,.0f}, and the "
        f"least is {ess.min():,.0f}."
    )


def _stale_design(fit: Fit, model: Basics, unsettled: Tables) -> str | None:
    touched = [name for name in ("mu", "delta", "epsilon", "beta", "sigma2") if name in unsettled]
    if not (model.regression and touched):
        return None
    gap = design_gap(fit, model)
    if not (gap > _ROUNDING).any():
        return None
    moving = " Unless RBFLocations is given, it also moves the bases." if fit.run.details.get("converted") else ""
    return (
        f"The result for {', '.join(touched)} matches {STALE_DESIGN}{moving} Its epsilon is up to "
        f"{np.nanmax(gap):.2g} from what its own mu, delta and beta imply. "
        f"{_affected([unsettled[name] for name in touched if name in ('mu', 'delta', 'epsilon')])}"
    ).rstrip()


def _reference_genes(fit: Fit, model: Basics, unsettled: Tables, side: str, other: str) -> str | None:
    if model.spikes or "mu" not in unsettled or not has_counts(fit):
        return None
    table = unsettled["mu"]
    candidates = reference_candidates(fit.counts)
    ratio = table[f"{side}_sd"] / table[f"{other}_sd"]
    inside, outside = ratio[candidates].median(), ratio[~candidates].median()
    if not inside > _WIDER * outside:
        return None
    return (
        f"The result for mu matches {REFERENCE_GENE} The {candidates.sum():,} genes nearest the mean take turns. "
        f"Their sd of log mu is {inside:.2f} times the other fit's, against {outside:.2f} for the rest. The widest are "
        f"{some(ratio[candidates].sort_values(ascending=False).index)}."
    )


def _missing_genes(fit: Fit, unsettled: Tables) -> str | None:
    missing = np.isnan(fit.flat("delta")[0, 0])
    if not (missing.any() and unsettled.keys() & {"delta", "epsilon"}):
        return None
    return f"BASiCS gives no delta or epsilon for genes seen in fewer than 2 cells: {some(fit.counts.genes[missing])}."


def _affected(tables: list[pd.DataFrame]) -> str:
    if not tables:
        return ""
    genes = pd.concat(tables).dropna(subset="mean_difference").sort_values("mean_difference", key=abs, ascending=False)
    if len(differing := genes.index[genes["differs"]].unique()):
        return f"The genes that differ beyond doubt are {some(differing, 10)}; the table of parameters marks them all."
    return f"No single gene differs beyond doubt; the furthest apart are {some(genes.index.unique()[:5])}."
