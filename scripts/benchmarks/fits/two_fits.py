"""Calls of differential between two fits of real donors, and genes that should not be called variable."""

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

import pyvalid

from .. import planting
from ..bench import Bench, Figures
from ..scoring import QUIET, score, totals
from ..studies import KANG, cells_of
from ._shared import TOKEN_RUN


def fits_of(data: anndata.AnnData) -> list[pyvalid.Fit]:
    return [pyvalid.fit(data, where={"condition": side}, batch="donor", **TOKEN_RUN, **QUIET) for side in "AB"]


def planted(bench: Bench) -> Figures:
    """``fit --batch donor`` of each of two random groups of donors, then ``differential``."""
    rows = []
    for name in [*KANG][bench.size(0, 1) :]:
        for seed in bench.seeds:
            study = planting.variability(bench, cells_of(bench, name), seed)
            calls = pyvalid.differential(*fits_of(study), labels=("A", "B")).called("residual")["call"]
            rows.append({"study": name} | score(calls, study.var["truth"]))
    yield totals(rows, "study")


def shifted(bench: Bench) -> Figures:
    """Genes that differ between donors in mean alone, and markers of 2% of the cells, in CD4 T cells.

    The first are ordinary genes whose counts are thinned to an eighth in half of group A's donors. The markers are
    ordinary genes with ten times their mean count, and 5 more, added in 2% of the cells.
    """
    cells, seeds, rows = cells_of(bench, "kang_cd4").data, bench.seeds, []
    genes = pyvalid.variable(cells, subject="donor", progress=False).genes
    ordinary = cells.var_names.get_indexer(genes.index[(genes["call"] == "no call") & (genes["mu"] > 0.1)])
    donor, original = pd.factorize(cells.obs["donor"])[0], sparse.csr_array(cells.X).toarray().astype(int)
    for seed in seeds:
        rng, counts = np.random.default_rng(seed), original.copy()
        (moved, markers), rank = rng.choice(ordinary, (2, 60), replace=False), rng.permutation(8)[donor]
        counts[np.ix_(rank < 2, moved)] = rng.binomial(counts[np.ix_(rank < 2, moved)], 1 / 8)
        marked = np.ix_(rng.random(len(counts)) < 0.02, markers[:20])
        counts[marked] += rng.poisson(5 + 10 * original[:, markers[:20]].mean(axis=0), counts[marked].shape)
        obs = cells.obs.assign(condition=np.where(rank < 4, "A", "B"))
        data = anndata.AnnData(sparse.csr_matrix(counts), obs=obs, var=cells.var)
        fits, names = fits_of(data), data.var_names[moved]
        within, pooled = (
            pyvalid.variable(data, where={"condition": "A"}, subject=subject, progress=False).highly_variable
            for subject in ("donor", None)
        )
        lists = within, pooled, pyvalid.differential(*fits).called("residual").index
        rows.append([*(names.isin(each).sum() for each in lists), data.var_names[markers[:20]].isin(within).sum()])
    variable, ignoring, changed, found = np.sum(rows, axis=0)
    yield f"Of {60 * len(seeds)} genes whose mean alone differs between donors, {variable} are highly variable"
    yield f"({ignoring} without --subject), and {changed} are called as changes in residual over-dispersion."
    yield f"Of {20 * len(seeds)} markers of 2% of the cells, {found} are highly variable."


def measure(bench: Bench) -> Figures:
    return bench.each({"planted": planted, "shifted": shifted})
