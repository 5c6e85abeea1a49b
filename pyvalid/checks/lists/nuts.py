"""Do the posteriors that a study holds agree with NUTS? Their estimates, their intervals and ``prob`` are compared."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice, zip_longest
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from pyvalid.checks.lists import sampling
from pyvalid.checks.lists.finding import Finding
from pyvalid.checks.lists.gene_list import Floats, GeneList, groups_by_calls
from pyvalid.checks.lists.reweighting import Tilt, expected_sd, reweighted
from pyvalid.checks.lists.sampling import Draws, Target
from pyvalid.checks.verdicts import FALSE_ALARM, USABLE_ESS
from pyvalid.posterior.diagnostics import bulk_ess_and_rhat
from pyvalid.study.fit import StudyFit
from pyvalid.study.group import QUANTILES
from pyvalid.study.model.priors import departure
from pyvalid.support.errors import InputError
from pyvalid.support.progress import Advance

SHIFT, WIDTH, PROB = 0.3, 1.25, 0.1
"""A gene is off if it is surely beyond one of these: its estimate in sds, its interval's width as a fold, or prob."""
TYPICAL_WIDTH, MOST_OFF = 1.1, 0.1
"""A list fails if its typical gene's width is surely beyond that fold, or if more than that share of genes is off."""
_MOST_GAP, _LEAST_USABLE = 0.1, 0.8
# A gene is borderline above this prob. Above this sd of a draw's influence, one chain gives prob only to about 0.03.
_LEAST_PROB, _MOST_SD = 0.3, 0.5
_Z = -special.ndtri(FALSE_ALARM)
# The standard errors of a median, in sds, and of the log of a 95% interval's width, from one effective draw of a
# Student's t with 5 degrees of freedom.
_MEDIAN_ERROR, _WIDTH_ERROR = 1.0, 1.4
# As many genes are sampled as fit this work, which is counted in terms of the likelihood.
_WORK, _GENES, _MOST_GROUPS = 12_000, (9, 27), 4

type Gene = tuple[str, int]
"""A group, and a position among its fitted genes."""


def ask(study: StudyFit, lists: list[GeneList], rng: np.random.Generator, advance: Advance) -> Finding:
    targets, judged = _targets(lists)
    total = int(np.clip(_WORK / max(map(_terms, targets.values())), *_GENES))
    chosen = choose(judged, total, rng)
    tilts = tilted(judged, chosen, total // 3)
    genes = [*chosen, *((judged[at].group, gene) for at, gene in tilts)]
    each_gene = [targets[name].select(np.array([gene])) for name, gene in genes]
    chains = sampling.sample_genes(each_gene, [*[None] * len(chosen), *tilts.values()], rng, advance)
    draws = dict(zip(chosen, chains, strict=False))
    second = dict(zip(tilts, zip(tilts.values(), chains[len(chosen) :], strict=True), strict=True))
    gaps = dict.fromkeys(chosen, np.nan)
    for name, target in targets.items():
        if own := sorted(gene for gene in chosen if gene[0] == name):
            places = np.array([gene for _, gene in own])
            with suppress(InputError):  # A large study that was saved may be without its counts.
                counts = study.group_counts(study.groups[name], places)
                found = sampling.plain_gaps(target.select(places), counts, [draws[gene] for gene in own])
                gaps.update(zip(own, found, strict=True))

    tables = []
    for at, each in enumerate(judged):
        if tested := [(name, gene) for name, gene in chosen if name == each.group and not np.isnan(each.prob[gene])]:
            rows = [_compare(each, key[1], draws[key], second.get((at, key[1]))) for key in tested]
            table = each.describe(np.array([gene for _, gene in tested]))
            table = table.join(pd.DataFrame(rows, table.index))
            tables.append(table.assign(chosen=[*map(chosen.get, tested)], plain_gap=[*map(gaps.get, tested)]))
    details = pd.concat(tables)
    by_test = {test: _judge(table) for test, table in details.groupby("test", sort=False)}
    scope = f"{len(judged)} of the {len(lists)} lists" * (len(judged) < len(lists))
    return Finding(pd.DataFrame.from_dict(by_test, orient="index").rename_axis("test"), details, scope)


def _targets(lists: list[GeneList]) -> tuple[dict[str, Target], list[GeneList]]:
    """The models of the groups with the most calls, and the lists that those models give."""
    longest = {each.group: each.name for each in sorted(lists, key=lambda each: each.called.sum())}
    groups = islice(groups_by_calls(lists).items(), _MOST_GROUPS)
    targets = {name: Target.of(fit, longest[name]) for name, fit in groups}
    changes = {name: target.design.every_change for name, target in targets.items()}
    judged = [each for each in lists if each.name in changes.get(each.group, ())]
    return targets, [replace(each, change=changes[each.group][each.name]) for each in judged]


def tilted(lists: Sequence[GeneList], genes: Iterable[Gene], most: int) -> dict[tuple[int, int], Tilt]:
    """By a list's position and a gene's: a tilt where one chain would leave prob in doubt. Calls come first."""
    doubts = {
        (at, gene): (bool(each.called[gene]), sd)
        for name, gene in genes
        for at, each in enumerate(lists)
        if each.group == name and each.test != "dispersion" and each.prob[gene] > _LEAST_PROB
        if (sd := expected_sd(each, gene)) > _MOST_SD
    }
    wanted = sorted(doubts, key=doubts.__getitem__, reverse=True)[:most]
    return {(at, gene): Tilt.towards_zero(lists[at], gene) for at, gene in wanted}


def choose(lists: Sequence[GeneList], total: int, rng: np.random.Generator) -> dict[Gene, str]:
    """So many genes to sample, with the reason for each. Up to a third are top calls, and a third are borderline."""
    fits = {each.group: each.fit for each in lists}

    def in_turns(orders: Iterable[tuple[str, NDArray[np.integer]]]) -> Iterator[Gene]:
        named = [[(group, int(gene)) for gene in order[:total]] for group, order in orders]
        return filter(None, chain.from_iterable(zip_longest(*named)))

    def surest(each: GeneList) -> NDArray[np.intp]:
        return np.lexsort([-np.abs(each.estimate), -each.prob.round(6), ~each.called])[: each.called.sum()]

    def nearest(each: GeneList) -> NDArray[np.intp]:
        """Where an error in prob would decide a call."""
        return np.argsort(np.abs(each.prob - 0.8))[: (each.prob > _LEAST_PROB).sum()]

    lists, chosen = sorted(lists, key=lambda each: -each.called.sum()), dict[Gene, str]()
    for reason, genes, most in [
        ("top call", in_turns((each.group, surest(each)) for each in lists), total // 3),
        ("borderline", in_turns((each.group, nearest(each)) for each in lists), total // 3),
        ("at random", in_turns((name, rng.permutation(len(fit.fitted))) for name, fit in fits.items()), total),
    ]:
        fresh = [gene for gene in dict.fromkeys(genes) if gene not in chosen]
        chosen |= dict.fromkeys(fresh[: min(most, total - len(chosen))], reason)
    return chosen


def _terms(target: Target) -> float:
    """About how many terms the likelihood of a well expressed gene has, and its prior."""
    tally, samples = target.tally, len(target.tally.cells)
    return tally.node_sizes.size + np.quantile(np.diff(tally.histogram.indptr[::samples]), 0.99) + samples**2 / 20


def _changes(of: GeneList, gene: int, draws: Draws) -> Floats:
    """The quantity that is tested, in each draw. ``contrasts`` in study/inference/estimates.py has the equations."""
    change, level = of.change, of.fit.tally.level[[gene]]
    found = draws["mean_coefficient" if of.test == "mean" else "dispersion_coefficient"] @ change.weights
    if of.test == "dispersion":
        moved = draws["mean_coefficient"] @ change.rows.T
        trend = of.fit.priors.expected(level, (level[0] + moved)[:, None, :])[:, 0]
        found += (trend + draws["slope"][:, None] * departure(moved)) @ change.signs
    return found + of.shared[gene]


def _compare(of: GeneList, gene: int, draws: Draws, second: tuple[Tilt, Draws] | None) -> dict[str, Any]:
    """If there is a ``second``, tilted chain, prob is taken from that."""
    values, held = _changes(of, gene, draws), of.evidence.marginal.select(np.array([gene]))
    (ours, *our_ends), (theirs, *their_ends) = held.quantiles(QUANTILES)[0], np.quantile(values, QUANTILES)
    ess = _ess(values, np.abs(values - theirs))
    shift, width = (ours - theirs) / values.std(), np.ptp(our_ends) / np.ptp(their_ends)
    tilt, for_prob = (None, values) if second is None else (second[0], _changes(of, gene, second[1]))
    prob, influence = reweighted(of, gene, for_prob, tilt)
    error = max(influence.std(), expected_sd(of, gene, tilt)) / np.sqrt(_ess(for_prob, influence))
    # Where a few draws near 0 decide prob, its error is far from Normal: most chains miss them, and give too much.
    is_decisive = prob < of.prob[gene] or error <= PROB
    beyond = {
        "prob": is_decisive and abs(of.prob[gene] - prob) - _Z * error > PROB,
        "estimate": abs(shift) - _Z * _MEDIAN_ERROR / np.sqrt(ess) > SHIFT,
        "width": abs(np.log(width)) - _Z * _WIDTH_ERROR / np.sqrt(ess) > np.log(WIDTH),
    }
    usable = bool(ess >= USABLE_ESS and draws[sampling.DIVERGENT].mean() <= sampling.MOST_DIVERGENT)
    unit = of.outcome.quantity.from_fold(np.e)
    return {
        **{"nuts_prob": prob, "prob_error": error, "change": ours * unit, "nuts_change": theirs * unit},
        **{"shift": shift, "width": width, "ess": ess, "usable": usable},
        "off": ", ".join(name for name, is_beyond in beyond.items() if is_beyond and usable),
    }


def _ess(*series: Floats) -> float:
    """The least effective sample size of these series of one chain, leaving out any that is constant."""
    return float(np.fmin.reduce(bulk_ess_and_rhat(np.column_stack(series)[None])[0], initial=len(series[0])))


def _judge(table: pd.DataFrame) -> dict[str, Any]:
    used = table[table["usable"]]
    genes, off = (len(set(zip(each.index, each["group"], strict=True))) for each in (used, used[used["off"] != ""]))
    width = used["width"].median()
    width_error = 1.25 * _WIDTH_ERROR / np.sqrt(used["ess"].median() * max(genes, 1))
    overturned = used["called"] & used["off"].str.contains("prob") & (used["nuts_prob"] < used["prob"])
    faults = {
        "the counts give another likelihood": (table["plain_gap"] > _MOST_GAP).any(),
        f"intervals are too {'narrow' if width < 1 else 'wide'}": (
            abs(np.log(width)) - _Z * width_error > np.log(TYPICAL_WIDTH)
        ),
        "a call is less sure than it says": overturned.any(),
        "too many genes are off": (used["off"] != "").mean() > MOST_OFF and off > 1,
    }
    fault = next((name for name, found in faults.items() if found), "")
    settled = table["usable"].mean() >= _LEAST_USABLE
    return {
        "verdict": "fail" if fault else "pass" if settled else "inconclusive",
        "reading": fault or ("they agree" if settled else "NUTS did not settle"),
        **{"genes": genes, "off": off, "typical_shift": used["shift"].abs().median(), "typical_width": width},
        "largest_prob_gap": (used["prob"] - used["nuts_prob"]).abs().max(),
        "largest_prob_error": used["prob_error"].max(),
    }
