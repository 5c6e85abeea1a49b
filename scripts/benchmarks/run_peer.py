"""Run memento-de or PyDESeq2 on a study. It needs an interpreter that has them, and does not import pyvalid.

    python run_peer.py memento|pydeseq2 STUDY.h5ad OPTIONS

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
from scipy import stats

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

    data.obs = data.obs.astype({"donor": str}).assign(q=CAPTURE, treated=(data.obs["condition"] == "B").astype(int))
    memento.setup_memento(data, q_column="q")
    memento.create_groups(data, label_columns=["donor", "treated"])
    memento.compute_1d_moments(data)
    treatment, began = memento.get_groups(data)[["treated"]].astype(float), time.process_time()
    tested = {gene: ["treated"] for gene in data.var_names[::every]}
    options = {"num_boot": bootstraps, "resample_rep": True, "num_cpus": 1, "verbose": 0}
    memento.ht_1d_moments(data, treatment=treatment, treatment_for_gene=tested, **options)
    seconds = began + (time.process_time() - began) * data.n_vars / len(tested)
    table = memento.get_1d_ht_result(data).dropna(subset="dv_pval")
    adjusted = stats.false_discovery_control(table["dv_pval"].clip(0, 1))
    return {"calls": calls(table["gene"], table["dv_coef"], adjusted), "seconds": seconds, "genes": data.n_vars}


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
    peer: Any = {"memento": memento, "pydeseq2": pydeseq2}[name]
    print("\n" + json.dumps(peer(anndata.read_h5ad(source), **json.loads(options))))
