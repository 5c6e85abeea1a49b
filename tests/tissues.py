"""A made-up tissue of three cell types in eight donors, for the tests of artefacts.

Of its 300 genes, the first 20 are markers of type "a", the next 20 of "b" and the next 20 of "c". The last 20 are
nearly silent in all. Donors 4 to 7 are the patients. The tests analyse type "a".
"""

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

GENES = 300
OF_B, SILENT = np.arange(20, 40), np.arange(280, 300)
DESIGN = {"condition": "condition", "subject": "donor"}


def tissue(seed=0, cells=(150, 40, 40)):
    rng = np.random.default_rng(seed)
    mean = np.tile(rng.lognormal(-0.3, 0.9, GENES), (3, 1))
    mean[:, :60], mean[:, SILENT] = 0.01, 0.01
    for kind in range(3):
        mean[kind, 20 * kind : 20 * kind + 20] = rng.lognormal(1, 0.6, 20)
    kind, donor = np.tile(np.repeat(np.arange(3), cells), 8), np.repeat(np.arange(8), sum(cells))
    rate = mean[kind] * rng.lognormal(0, 0.08, (8, GENES))[donor] * rng.lognormal(0, 0.25, (len(kind), 1))
    counts = rng.poisson(rate * rng.gamma(4, 1 / 4, rate.shape))
    columns = {"cell_type": np.array(["a", "b", "c"])[kind], "donor": [f"d{each}" for each in donor]}
    obs = pd.DataFrame(columns | {"condition": np.where(donor < 4, "control", "patient")})
    obs.index = "cell" + obs.index.astype(str)
    return anndata.AnnData(sparse.csr_matrix(counts), obs, pd.DataFrame(index=[f"g{at}" for at in range(GENES)]))


def with_counts(data, counts):
    return anndata.AnnData(sparse.csr_matrix(counts), data.obs.copy(), data.var.copy())


def some_patients_cells(data, share, seed=1):
    own = (data.obs["cell_type"] == "a") & (data.obs["condition"] == "patient")
    return own.to_numpy() & (np.random.default_rng(seed).random(data.n_obs) < share)


def with_foreign(data, share=0.1, *, alone=False, everyone=False):
    """Some of the patients' cells of type "a" have a cell of "b" added, or put in their place. See obs["planted"]."""
    chosen, counts = some_patients_cells(data, share), data.X.toarray()
    if everyone:  # Every donor has the same number.
        chosen = ((data.obs["cell_type"] == "a") & (data.obs.groupby("donor").cumcount() < 150 * share)).to_numpy()
    added = counts[np.random.default_rng(2).choice(np.flatnonzero(data.obs["cell_type"] == "b"), chosen.sum())]
    counts[chosen] = added + counts[chosen] * (not alone)
    data = with_counts(data, counts)
    data.obs["planted"] = chosen
    return data


def with_ambient(data, shares=(0.02, 0.15), shed=1):
    """These shares of the controls' and the patients' counts are redrawn from the whole of their donor's tissue.

    ``shed`` is each cell's weight in that.
    """
    rng, counts = np.random.default_rng(3), data.X.toarray()
    for (_, level), cells in data.obs.groupby(["donor", "condition"]).indices.items():
        moved = rng.binomial(counts[cells], shares[level == "patient"])
        profile = np.broadcast_to(shed, len(counts))[cells] @ counts[cells]
        counts[cells] += rng.multinomial(moved.sum(axis=1), profile / profile.sum()) - moved
    return with_counts(data, counts)
