"""Calls of 20 genes whose means are four times as high because of under 1% of the cells."""

import numpy as np
import pandas as pd

from ..bench import Bench, Figures
from ..planting import as_study, expressed, split
from ..scoring import compared, score, totals
from ..studies import KANG, cells_of

GENES, FOLD, RESPONDING = 20, 4, 0.008


def measure(bench: Bench) -> Figures:
    rows = []
    for name in bench.cases(KANG):
        cells = cells_of(bench, name)
        donor = pd.factorize(cells.data.obs["donor"])[0]
        for seed in bench.seeds:
            rng, counts = np.random.default_rng(seed), cells.data.X.toarray()
            in_b, genes = split(cells, rng), expressed(cells, GENES, rng)
            for each in np.unique(donor[in_b]):
                # A few of the donor's cells share as many more molecules as make its totals FOLD times as large.
                own = np.flatnonzero(donor == each)
                few = rng.permutation(own)[: max(1, round(RESPONDING * len(own)))]
                added = (FOLD - 1) * counts[np.ix_(own, genes)].sum(axis=0) / len(few)
                counts[np.ix_(few, genes)] += rng.poisson(added, (len(few), GENES))
            truth = np.where(np.isin(range(counts.shape[1]), genes), "higher in B", "none")
            table = compared(study := as_study(cells, counts, in_b, truth))["mean"]
            members = table.loc[study.var_names[genes]]
            covered = (members["low"] < np.log2(FOLD)) & (np.log2(FOLD) < members["high"])
            rows.append({"study": name} | score(table["call"], study.var["truth"]) | {"covered": covered.sum()})
    yield totals(rows, "study")
