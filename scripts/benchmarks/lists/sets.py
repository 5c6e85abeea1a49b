"""Sets of genes, programs and pairs where nothing was planted, and a set whose genes each change a little."""

import numpy as np
import pandas as pd

import pyvalid

from .. import planting
from ..bench import Bench, Figures
from ..scoring import QUIET, compared
from ..studies import LARGE, cells_of

SIZE, RANDOM_SETS, FOLD, PAIR_GENES = 30, 40, 1.3, 400
# In this many seeds a set is planted, and then one in RISING of all genes is made 3 times as high.
PLANTED, RISING = 10, 6


def measure(bench: Bench) -> Figures:
    rows = []
    for name, kind in bench.cases(LARGE).items():
        cells = cells_of(bench, name, kind)
        genes, counts = cells.data.var_names, cells.data.X.toarray()
        # The hardest sets are the cells' own programs, whose genes also move together between donors.
        weights = pyvalid.programs(cells.data, subject="donor", **QUIET).group().weights
        real = {f"program {column}": weights[column].nlargest(SIZE).index for column in weights}
        for seed in bench.seeds:
            rng = np.random.default_rng(seed)
            in_b, changed = planting.split(cells, rng), planting.expressed(cells, SIZE, rng)
            sets = real | {f"random {at}": rng.choice(genes, SIZE, replace=False) for at in range(RANDOM_SETS)}
            null = compared(planting.as_study(cells, counts, in_b, "none"), gene_sets=sets)
            found = pyvalid.programs(null.study, pair_genes=PAIR_GENES)
            tables = {"a set": null.sets, "a program": found.programs, "a pair": found.pairs}
            row = {f"null calls {what}": _calls(table).any() for what, table in tables.items()}
            if seed in bench.seeds[:PLANTED]:
                thinned = counts.copy()
                thinned[np.ix_(~in_b, changed)] = rng.binomial(counts[np.ix_(~in_b, changed)], 1 / FOLD)
                study = planting.as_study(cells, thinned, in_b, "none")
                result = compared(study, gene_sets=sets | {"planted": genes[changed]})
                of_set = result.sets.query("set == 'planted' and test == 'mean'")["call"] == "higher in B"
                of_genes = _calls(result.group().outcomes["mean"].table.iloc[changed])
                row |= {"planted": 1, "set found": of_set.sum(), "its genes called": of_genes.sum()}
                risen, others = np.split(rng.permutation(len(genes)), [len(genes) // RISING])
                thinned = counts.copy()
                thinned[np.ix_(~in_b, risen)] = rng.binomial(counts[np.ix_(~in_b, risen)], 1 / 3)
                idle = {str(at): genes[rng.choice(others, SIZE, replace=False)] for at in range(RANDOM_SETS)}
                called = _calls(compared(planting.as_study(cells, thinned, in_b, "none"), gene_sets=idle).sets)
                row |= {"idle sets": len(idle), "idle called": called.groupby(level=0).any().sum()}
            rows.append({"study": name, "splits": 1} | row)
    yield pd.DataFrame(rows).groupby("study", sort=False).sum().astype(int)


def _calls(table: pd.DataFrame) -> pd.Series:
    return table["call"].str.startswith("higher")
