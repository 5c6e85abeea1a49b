"""Do the calls hold under other priors? Each is more sceptical, or leans less on what the other genes show."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pyvalid.checks.lists.finding import Finding
from pyvalid.checks.lists.gene_list import Floats, GeneList, groups_by_calls
from pyvalid.study.model.priors import Priors
from pyvalid.support.errors import InputError

MOST_LOST = 0.1
"""A call is lost if some prior makes it more likely false than true. A list fails if it loses more than this share."""
ALTERNATIVES = {
    "noisier_subjects": "subjects differ half as much again as was learned",
    "own_subjects": "other genes say little about how much a gene's subjects differ",
    "wider": "the priors on a gene's coefficients and on its slope are twice as wide",
    "rarer_changes": "changes beyond the threshold are half as common as was learned",
}
_MOST_CALLS = 200
# With this sd of its log, a gene's scale may well be a third of the usual or five times it.
_WEAK_SPREAD = 1.0


def ask(lists: list[GeneList], rng: np.random.Generator) -> Finding:
    """Up to 200 of each list's calls are refitted. The prior on changes is not learned again."""
    tables = []
    for name, fit in groups_by_calls(lists).items():
        own = [each for each in lists if each.group == name and each.called.any()]
        if not own:
            continue
        most = max(_MOST_CALLS * 3 // max(len(own), 3), 10)
        calls = [np.sort(rng.permutation(np.flatnonzero(each.called))[:most]) for each in own]
        genes, changes = np.unique(np.concatenate(calls)), {each.name: each.change for each in own}
        refits = {
            key: fit.refitted(genes, priors=priors).with_changes(changes).estimates.changes
            for key, priors in _other_priors(fit.priors).items()
        }
        for each, called in zip(own, calls, strict=True):
            table, among = each.describe(called).drop(columns="called"), np.searchsorted(genes, called)
            for key, found in refits.items():
                table[key] = each.prob_of(
                    found[each.name][each.test].select(among).shifted(each.shared[called]), called
                )
            table["rarer_changes"] = each.prob_of(each.evidence.marginal.select(called), called, _rarer(each))
            tables.append(table.assign(lost=table[[*ALTERNATIVES]].min(axis=1) < 0.5))
    if not tables:
        raise InputError("No gene is called.")
    details = pd.concat(tables)
    rows = {test: _judge(table) for test, table in details.groupby("test", sort=False)}
    details = details.sort_values("lost", ascending=False, kind="stable")
    return Finding(pd.DataFrame.from_dict(rows, orient="index").rename_axis("test"), details)


def _other_priors(priors: Priors) -> dict[str, Priors]:
    raised = np.array([np.log(1.5), 0, 0])
    return {
        "noisier_subjects": replace(
            priors, mean_scales=priors.mean_scales + raised, dispersion_scales=priors.dispersion_scales + raised
        ),
        "own_subjects": replace(
            priors,
            mean_spread=np.maximum(priors.mean_spread, _WEAK_SPREAD),
            dispersion_spread=np.maximum(priors.dispersion_spread, _WEAK_SPREAD),
        ),
        "wider": replace(
            priors, mean_sd=2 * priors.mean_sd, dispersion_sd=2 * priors.dispersion_sd, slope_sd=2 * priors.slope_sd
        ),
    }


def _rarer(of: GeneList) -> Floats | None:
    if (density := of.density) is None:
        return None
    middles = (of.edges[1:] + of.edges[:-1]) / 2
    return density * np.where(np.abs(middles) > np.log(of.outcome.fold), 0.5, 1)[None, :]


def _judge(table: pd.DataFrame) -> dict[str, Any]:
    lost = int(table["lost"].sum())
    verdict = "fail" if lost > MOST_LOST * len(table) else "pass"
    return {"verdict": verdict, "calls": len(table), "lost": lost, "harshest": table[[*ALTERNATIVES]].mean().idxmin()}
