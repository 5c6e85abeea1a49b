"""Planted pairs of genes, and the CPU time of each pair, beside memento by donor."""

import time

import numpy as np

import pyvalid
from pyvalid.checks.calls import together

from .. import planting
from ..bench import Bench, Figures
from ..peers import has_peer, run_peer
from ..scoring import QUIET
from ..studies import cells_of

# memento's default. It is too slow for all pairs, so it gets the planted ones, at the threshold that those would need.
BOOTSTRAPS, RATE = 10_000, 0.05


def measure(bench: Bench) -> Figures:
    if not has_peer(bench, "memento"):
        yield "This needs --peers, with memento-de."
        return
    cells, rng = cells_of(bench, "kang_cd4"), np.random.default_rng(bench.seeds[0])
    in_b = planting.split(cells, rng)
    planted = together.plant(planting.planter_of(cells), np.ones(cells.data.n_vars), in_b, rng, bench.size(20, 2))
    study = planting.as_study(cells, planted.matrix.T, in_b, "none")
    pairs = study.var_names.to_numpy()[planted.pairs].T.tolist()

    began = time.process_time()
    table = pyvalid.programs(study, condition="condition", subject="donor", **QUIET).pairs
    ours, called = (time.process_time() - began) / len(table), table[table["call"] == "higher in B"]
    found = {*map(frozenset, called[["gene", "partner"]].to_numpy())} & {*map(frozenset, pairs)}
    theirs = run_peer(bench, "memento_pairs", study, pairs=pairs, bootstraps=BOOTSTRAPS)[0]
    threshold = RATE * (table["call"] != "no call").sum() / len(table)
    yield (
        f"Of {len(pairs)} planted pairs, programs finds {len(found)} among {len(table):,}, at {ours * 1e6:.0f} "
        f"microseconds a pair with its fit. memento has a p value under {threshold:.1g} for "
        f"{(np.array(theirs['p_values']) < threshold).sum()} of the {len(theirs['p_values'])} that it tests, at "
        f"{theirs['seconds']:.2f} s a pair, which is {theirs['seconds'] / ours:,.0f} times as long."
    )
