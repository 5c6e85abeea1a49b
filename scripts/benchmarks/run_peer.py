"""Run memento-de, PyDESeq2 or statsmodels on a study, in an interpreter that has them. It does not import pyvalid.

    python run_peer.py memento|memento_pairs|regression|pydeseq2 STUDY.h5ad OPTIONS

OPTIONS is a JSON object of the function's arguments. The last line printed is JSON too, with the genes' calls at a
false discovery rate of 5%.
"""

import json
import sys
import time
from collections.abc import Sequence
from typing import Any

import anndata
import numpy as np
import pandas as pd
from scipy import optimize, stats

# The share of molecules that memento's authors suggest for this kind of 10x data.
CAPTURE = 0.07


def calls(genes: Any, change: Any, adjusted: Any, levels: Sequence[str] = "AB") -> dict[str, str]:
    found = "higher in " + pd.Series(np.where(np.asarray(change) > 0, levels[1], levels[0]), np.asarray(genes))
    return found[np.asarray(adjusted) < 0.05].to_dict()


def memento(data: anndata.AnnData, bootstraps: int, every: int = 1) -> dict[str, Any]:
    """Differential variability between conditions A and B, with the donors resampled.

    Only one gene in ``every`` is tested, and the time of the tests is scaled up to all of them.
    """
    import memento

    treatment, began = _grouped_for_memento(data), time.process_time()
    tested = {gene: ["treated"] for gene in data.var_names[::every]}
    options = {"num_boot": bootstraps, "resample_rep": True, "num_cpus": 1, "verbose": 0}
    memento.ht_1d_moments(data, treatment=treatment, treatment_for_gene=tested, **options)
    seconds = began + (time.process_time() - began) * data.n_vars / len(tested)
    table = memento.get_1d_ht_result(data).dropna(subset="dv_pval")
    adjusted = stats.false_discovery_control(table["dv_pval"].clip(0, 1))
    return {"calls": calls(table["gene"], table["dv_coef"], adjusted), "seconds": seconds, "genes": data.n_vars}


def memento_pairs(data: anndata.AnnData, pairs: list[list[str]], bootstraps: int) -> dict[str, Any]:
    """The p values of changes in correlation, with the donors resampled, and the time of each pair's test."""
    import memento

    treatment = _grouped_for_memento(data)
    known = [(first, second) for first, second in pairs if first in data.var_names and second in data.var_names]
    began = time.process_time()
    memento.compute_2d_moments(data, known)
    memento.ht_2d_moments(data, treatment=treatment, num_boot=bootstraps, resample_rep=True, num_cpus=1, verbose=0)
    p_values = memento.get_2d_ht_result(data)["corr_pval"].fillna(1)
    return {"p_values": p_values.tolist(), "seconds": (time.process_time() - began) / len(known)}


def _grouped_for_memento(data: anndata.AnnData) -> pd.DataFrame:
    """Take each donor's moments, and give which of them are in condition B."""
    import memento

    data.obs = data.obs.astype({"donor": str}).assign(q=CAPTURE, treated=(data.obs["condition"] == "B").astype(int))
    memento.setup_memento(data, q_column="q")
    memento.create_groups(data, label_columns=["donor", "treated"])
    memento.compute_1d_moments(data)
    return memento.get_groups(data)[["treated"]].astype(float)


def regression(data: anndata.AnnData, genes: list[str], terms: list[str]) -> dict[str, Any]:
    """Each gene's delta in a negative binomial regression on the donor and these columns, offset by ``molecules``."""
    from statsmodels.api import GLM, families

    matrix = pd.get_dummies(data.obs[["donor", *terms]], dtype=float)
    size = data.obs["molecules"] / data.obs["molecules"].mean()

    def loss(delta: float, counts: pd.Series) -> float:
        return -GLM(counts, matrix, families.NegativeBinomial(alpha=delta), exposure=size).fit().llf

    columns = (counts for _, counts in data[:, genes].to_df().items())
    return {"deltas": [optimize.minimize_scalar(loss, bounds=(0.01, 3), args=(counts,)).x for counts in columns]}


def pydeseq2(
    data: anndata.AnnData, condition: str = "condition", subject: str = "donor", by: str | None = None
) -> dict[str, Any]:
    """A change in mean of more than 1.5-fold, on each sample's summed counts.

    Every level is tested against the first, in every group, and the calls of the last test are given.
    Like ``compare``, it leaves out samples of under 10 cells, and pairs the subjects that are in both conditions.
    """
    from pydeseq2.dds import DeseqDataSet
    from pydeseq2.ds import DeseqStats

    cells, found = pd.DataFrame({"subject": data.obs[subject], "condition": data.obs[condition]}).astype(str), {}
    for members in data.obs.groupby(by, observed=True).indices.values() if by else [np.arange(data.n_obs)]:
        parts = cells.iloc[members].groupby(["subject", "condition"]).indices
        parts = {sample: members[own] for sample, own in parts.items() if len(own) >= 10}
        samples = pd.DataFrame(list(parts), columns=["subject", "condition"]).rename(index=str)
        if ((sizes := samples["condition"].value_counts().sort_index()) >= 2).sum() < 2:
            continue
        sums = [np.asarray(data.X[own].sum(axis=0)).ravel() for own in parts.values()]
        design = "~subject + condition" if samples["subject"].duplicated().any() else "~condition"
        summed = pd.DataFrame(sums, samples.index, data.var_names)
        fitted = DeseqDataSet(counts=summed, metadata=samples, design=design, n_cpus=1, quiet=True)
        fitted.deseq2()
        beyond = {"lfc_null": np.log2(1.5), "alt_hypothesis": "greaterAbs"}
        reference, *others = sizes.index
        for level in others:
            tests = DeseqStats(fitted, contrast=["condition", level, reference], n_cpus=1, quiet=True, **beyond)
            tests.summary()
            table = tests.results_df
            found = calls(table.index, table["log2FoldChange"], table["padj"], (reference, level))
    return {"calls": found}


if __name__ == "__main__":
    name, source, options = sys.argv[1:]
    peer: Any = {"memento": memento, "memento_pairs": memento_pairs, "regression": regression, "pydeseq2": pydeseq2}[
        name
    ]
    print("\n" + json.dumps(peer(anndata.read_h5ad(source), **json.loads(options))))
