"""Programs, pairs and the causes of calls, with all three planted together in real cells."""

import time

import numpy as np
import pandas as pd

from pyvalid.checks.calls import together

from .. import planting
from ..bench import Bench, Figures
from ..scoring import compared
from ..studies import LARGE, cells_of

PAIR_GENES = 400


def measure(bench: Bench) -> Figures:
    tables, times = [], []
    for name, kind in bench.cases(LARGE).items():
        cells = cells_of(bench, name, kind)
        for seed in bench.seeds:
            rng = np.random.default_rng(seed)
            in_b, changes = planting.split(cells, rng), planting.Changes.draw(cells.data.n_vars, rng)
            own = np.where(changes.in_b, changes.fold, 1 / changes.fold)
            planted = together.plant(planting.planter_of(cells), own, in_b, rng)
            began = time.process_time()
            group = compared(planting.as_study(cells, planted.matrix.T, in_b, changes.truth)).group()
            _, listed = group.contrasts, time.process_time()
            _, explained = group.explained, time.process_time()
            tables.append(together.score(group, planted, "B", PAIR_GENES).assign(study=name))
            ends = [began, listed, explained, time.process_time()]
            times.append(
                {"study": name} | dict(zip(["lists", "causes", "programs and pairs"], np.diff(ends), strict=True))
            )
    yield pd.concat(tables).groupby(["study", "finding"], sort=False).sum()
    yield "CPU seconds, without imports or a report:"
    yield pd.DataFrame(times).groupby("study", sort=False).median()
