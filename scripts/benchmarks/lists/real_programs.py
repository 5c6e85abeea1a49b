"""The programs of real cells: whether they repeat, follow the cell cycle, and go when the genes are shuffled."""

import anndata
import numpy as np
import pandas as pd

import pyvalid
from pyvalid.analysis.programs.result import FoundPrograms

from ..bench import Bench, Figures
from ..scoring import QUIET
from ..studies import LARGE, cells_of, path_of, read

HEAT_SHOCK = {
    "HSPA1A",
    "HSPA8",
    "HSPB1",
    "HSP90AA1",
    "HSP90AB1",
    "HSPE1",
    "HSPD1",
    "HSPH1",
    "DNAJB1",
    "DNAJB6",
    "DNAJA1",
}
LIKE_CELLS = 60


def measure(bench: Bench) -> Figures:
    rows, seeds = [], bench.seeds[:3]
    for name, kind in bench.cases(LARGE).items():
        data = cells_of(bench, name, kind).data
        counts = [len(_found(_shuffled(data, np.random.default_rng(seed))).programs) for seed in seeds]
        rows.append({"study": name, "programs": len(_found(data).programs), "shuffled": ", ".join(map(str, counts))})
    yield pd.DataFrame(rows).set_index("study")

    data, rows = cells_of(bench, "kang_cd4").data, []
    for seed in seeds:
        half = data.obs["donor"].isin(np.random.default_rng(seed).permutation(np.unique(data.obs["donor"]))[:4])
        for cells in (half, ~half):
            lists = _found(data[cells].copy()).programs["genes"].str.split(", ")
            best = max(lists, key=lambda genes: len(HEAT_SHOCK.intersection(genes)))
            rows.append(
                {"seed": seed, "heat-shock genes": len(HEAT_SHOCK.intersection(best)), "leading": " ".join(best)}
            )
    yield pd.DataFrame(rows).set_index("seed")

    data = read(path_of(bench, "fucci_ipsc"))
    for size_factors in (None, "molecules"):
        scores = pyvalid.programs(data, subject="donor", size_factors=size_factors, **QUIET).scores
        cosine = np.cos(data.obs.loc[scores.index, "phase"].to_numpy())
        left = np.linalg.lstsq(np.column_stack([np.ones(len(cosine)), scores]), cosine)[1][0] / len(cosine)
        share = 1 - left / cosine.var()
        yield f"fucci_ipsc, size factors {size_factors}: {scores.shape[1]} programs explain {share:.1%} of cos(phase)."


def _found(data: anndata.AnnData) -> FoundPrograms:
    return pyvalid.programs(data, subject="donor", **QUIET)


def _shuffled(data: anndata.AnnData, rng: np.random.Generator) -> anndata.AnnData:
    """Each gene's counts, in another order among a donor's cells of about the same total."""
    counts = data.X.toarray()
    place = pd.Series(counts.sum(axis=1)).groupby(data.obs["donor"].to_numpy()).rank(method="first") // LIKE_CELLS
    for cells in place.groupby([data.obs["donor"].to_numpy(), place]).indices.values():
        counts[cells] = rng.permuted(counts[cells], axis=0)
    return anndata.AnnData(counts, data.obs, data.var)
