"""Run memento-de or PyDESeq2 on one study, for measure_compare.py. It needs an interpreter that has them, not pyvalid.

    python measure_compare_peers.py memento|pydeseq2 STUDY.h5ad OUT.json [BOOTSTRAPS [EVERY]]

The study has obs["donor"] and obs["condition"], which is A or B. OUT has each gene's call at a false discovery rate of
5%, and the CPU seconds. memento tests only EVERY-th gene, and the time of its tests is scaled up to all of them.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pandas as pd
from scipy import stats

# The share of molecules that memento's authors suggest for this kind of 10x data.
CAPTURE = 0.07


def calls(genes: Any, change: Any, adjusted: Any) -> dict[str, str]:
    found = pd.Series(np.where(np.asarray(change) > 0, "higher in B", "higher in A"), np.asarray(genes))
    return found[np.asarray(adjusted) < 0.05].to_dict()


def memento(data: anndata.AnnData, bootstraps: int, every: int = 1) -> dict[str, Any]:
    """Differential variability, with the donors resampled."""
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


def pydeseq2(data: anndata.AnnData) -> dict[str, Any]:
    """A change in mean of more than 1.5-fold, on each donor's summed counts."""
    from pydeseq2.dds import DeseqDataSet
    from pydeseq2.ds import DeseqStats

    donors = data.obs["donor"].astype(str).to_numpy()
    summed = pd.DataFrame(data.X.toarray(), columns=data.var_names).groupby(donors).sum()
    samples = data.obs[["condition"]].astype(str).groupby(donors).first()
    fitted = DeseqDataSet(counts=summed, metadata=samples, design="~condition", n_cpus=1, quiet=True)
    fitted.deseq2()
    beyond = {"lfc_null": np.log2(1.5), "alt_hypothesis": "greaterAbs"}
    tests = DeseqStats(fitted, contrast=["condition", "B", "A"], n_cpus=1, quiet=True, **beyond)
    tests.summary()
    table = tests.results_df
    return {"calls": calls(table.index, table["log2FoldChange"], table["padj"]), "seconds": time.process_time()}


if __name__ == "__main__":
    name, source, out, *numbers = sys.argv[1:]
    peer: Any = {"memento": memento, "pydeseq2": pydeseq2}[name]
    Path(out).write_text(json.dumps(peer(anndata.read_h5ad(source), *map(int, numbers))))
