"""Other tools' calls on the same study, each in a process of its own."""

import json
import shutil
import subprocess
from functools import cache
from io import StringIO
from pathlib import Path
from typing import Any

import anndata
import pandas as pd

from .bench import Bench
from .timing import Timed, on_one_core

# edgeR's quasi-likelihood test of a change beyond 1.5-fold, as its user's guide runs it.
_GLM_TREAT = """
summed <- read.csv(file("stdin"), check.names = FALSE)
design <- model.matrix(~ summed[[1]])
counts <- edgeR::DGEList(t(summed[-1]))
counts <- edgeR::calcNormFactors(counts[edgeR::filterByExpr(counts, design), , keep.lib.sizes = FALSE])
fit <- edgeR::glmQLFit(edgeR::estimateDisp(counts, design), design)
found <- edgeR::topTags(edgeR::glmTreat(fit, coef = 2, lfc = log2(1.5)), n = Inf)$table
found <- found[found$FDR < 0.05, ]
write.csv(data.frame(gene = rownames(found), change = found$logFC), row.names = FALSE)
"""


def run_peer(
    bench: Bench, name: str, study: anndata.AnnData | Path, runs: int = 1, **options: Any
) -> tuple[dict[str, Any], Timed]:
    """The answer of a function of run_peer.py, and the time of its whole process."""
    if not isinstance(source := study, Path):
        study.write_h5ad(source := bench.folder / "for-peer.h5ad")  # type: ignore[union-attr]
    arguments = ["-W", "ignore", Path(__file__).with_name("run_peer.py"), name, source, json.dumps(options)]
    run = on_one_core(arguments, bench.peers, runs)
    return json.loads(run.output.splitlines()[-1]), run


def has_peer(bench: Bench, package: str) -> bool:
    """Whether the interpreter of --peers has it."""
    finds = f"import importlib.util; raise SystemExit(not importlib.util.find_spec({package!r}))"
    return bench.peers is not None and _succeeds(str(bench.peers), "-c", finds)


def mean_calls(bench: Bench, study: anndata.AnnData) -> dict[str, pd.Series]:
    """With --peers, the calls of a change in mean beyond 1.5-fold by PyDESeq2 and edgeR, where they are installed."""
    found = {}
    if has_peer(bench, "pydeseq2"):
        found["PyDESeq2"] = pd.Series(run_peer(bench, "pydeseq2", study)[0]["calls"], dtype=str)
    if bench.peers and _succeeds("Rscript", "-e", "library(edgeR)"):
        found["edgeR glmTreat"] = _glm_treat(study)
    return found


def _glm_treat(study: anndata.AnnData) -> pd.Series:
    """For two conditions that share no donor."""
    summed = study.to_df().groupby([study.obs["condition"], study.obs["donor"]], observed=True).sum().droplevel(1)
    command, levels = ["Rscript", "-e", _GLM_TREAT.strip().replace("\n", "; ")], summed.index.unique()
    given = summed.set_axis(levels.get_indexer(summed.index)).to_csv()
    done = subprocess.run(command, input=given, stdout=subprocess.PIPE, text=True, check=True)
    change = pd.read_csv(StringIO(done.stdout), index_col="gene")["change"]
    return (change > 0).map({True: f"higher in {levels[1]}", False: f"higher in {levels[0]}"}).astype(str)


@cache
def _succeeds(*command: str) -> bool:
    return bool(shutil.which(command[0])) and not subprocess.run(command, capture_output=True).returncode
