"""Pairs of genes that are coupled in one condition, and the CPU time of each pair, beside memento by donor."""

import time

import anndata
import numpy as np
import pandas as pd
from scipy import special

import pyvalid

from .. import planting
from ..bench import Bench, Figures
from ..peers import has_peer, run_peer
from ..scoring import QUIET
from ..studies import LARGE, Cells, cells_of

PAIRS, AMONG, CORRELATION, LIKE_CELLS = 60, 300, 0.4, 60
# memento's default. It is too slow for all pairs, so it gets planted ones, at the threshold that those would need.
BOOTSTRAPS, RATE, PEER_PAIRS = 10_000, 0.05, 20


def measure(bench: Bench) -> Figures:
    rows = []
    for name, kind in bench.cases(LARGE).items():
        for seed in bench.seeds:
            study, pairs = _coupled(cells_of(bench, name, kind), np.random.default_rng(seed))
            began = time.process_time()
            table = pyvalid.programs(study, condition="condition", subject="donor", **QUIET).pairs
            seconds, ends = (time.process_time() - began) / len(table), table[["gene", "partner"]]
            is_planted = pd.MultiIndex.from_frame(ends).isin([*pairs, *(pair[::-1] for pair in pairs)])
            # A gene that was put in another order has lost its other pairs too.
            untouched = ~ends.isin([second for _, second in pairs]).any(axis=1)
            # The best that any test could do: no differences between donors, and the error of independent genes.
            threshold, error = RATE * PAIRS / len(table), (1 / study.obs["condition"].value_counts()).sum() ** 0.5
            rows.append(
                {
                    "study": name,
                    "planted": is_planted.sum(),
                    "found": (table["call"][is_planted] == "higher in B").sum(),
                    "false": (table["call"][untouched] != "no call").sum(),
                    "within reach": (table["difference"][is_planted] > -special.ndtri(threshold / 2) * error).sum(),
                }
            )
            if len(rows) == 1 and has_peer(bench, "memento"):
                some = pairs[: bench.size(PEER_PAIRS, 2)]
                theirs = run_peer(bench, "memento_pairs", study, pairs=some, bootstraps=BOOTSTRAPS)[0]
                yield (
                    f"In {name}, memento has a p value under {threshold:.1g} for "
                    f"{(np.array(theirs['p_values']) < threshold).sum()} of {len(theirs['p_values'])} planted pairs, "
                    f"at {theirs['seconds']:.2f} CPU s a pair. programs takes {seconds * 1e6:.0f} microseconds a pair "
                    f"with its fit, which is {theirs['seconds'] / seconds:,.0f} times less."
                )
    yield pd.DataFrame(rows).groupby("study", sort=False).sum()


def _coupled(cells: Cells, rng: np.random.Generator) -> tuple[anndata.AnnData, list[tuple[str, str]]]:
    """Each second gene's counts, dealt anew among a donor's cells of like depth: in B, by a Gaussian copula."""
    in_b, counts, donor = planting.split(cells, rng), cells.data.X.toarray(), cells.data.obs["donor"].to_numpy()
    mean, total = counts.mean(axis=0), pd.Series(counts.sum(axis=1))
    variable = np.argsort((mean - counts.var(axis=0)) / (mean + 0.5))[:AMONG]
    first, second = rng.permutation(variable)[: 2 * PAIRS].reshape(2, -1)
    by_donor = total.groupby(donor)
    place = (
        (by_donor.rank(method="first") - 1) * (by_donor.transform("size") // LIKE_CELLS) // by_donor.transform("size")
    )
    for like in total.groupby([donor, place]).indices.values():
        shares = counts[np.ix_(like, first)] / total.to_numpy()[like, None]
        ranks = np.lexsort([rng.random(shares.shape), shares], axis=0).argsort(axis=0)
        strength = CORRELATION * in_b[like[0]]
        latent = rng.normal(strength * special.ndtri((ranks + 0.5) / len(like)), np.sqrt(1 - strength**2))
        own = np.sort(counts[np.ix_(like, second)], axis=0)
        counts[np.ix_(like, second)] = np.take_along_axis(own, latent.argsort(axis=0).argsort(axis=0), axis=0)
    names = cells.data.var_names
    return planting.as_study(cells, counts, in_b, "none"), [*zip(names[first], names[second], strict=True)]
