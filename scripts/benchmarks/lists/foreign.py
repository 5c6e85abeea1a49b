"""Foreign cells, ambient RNA and reads where the answer is known: planted or genotyped doublets, and real studies."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import pyvalid
from pyvalid.analysis.handling import foreign_cells
from pyvalid.study.artefacts.reads import counts_per_molecule

from ..bench import Bench, Figures
from ..scoring import QUIET, compared
from ..studies import path_of, read
from ._spoiling import KINDS, Tissue

FAR = 250
"""A gene is far from variable if it is not among so many of the most variable in the clean cells."""
INTERFERON = ["ISG15", "ISG20", "IFI6", "IFIT1", "IFIT3", "MX1", "LY6E", "OAS1", "CXCL10", "CCL8"]


def planted(bench: Bench) -> Figures:
    """5% of the cells become doublets."""
    rows, whole = [], read(path_of(bench, "kang_cd4"))
    for kind in bench.size(KINDS, KINDS[-1:]):
        options: dict[str, Any] = {"subject": "donor", "where": {"cell_type": kind}} | QUIET
        top = pyvalid.variable(whole, **options).genes.index[:FAR]
        tested = (whole.obs["cell_type"] == kind).to_numpy()
        clean = Tissue(whole.X.toarray(), whole.obs.assign(condition="A"), whole.var, tested, np.random.default_rng())
        for seed in bench.seeds:
            spoilt = replace(clean, rng=np.random.default_rng(seed)).with_foreign(0.05, 0.05)
            doublet = (spoilt.counts != clean.counts).any(axis=1)
            for types, tissue in {"in the file": spoilt, "absent": spoilt.alone()}.items():
                result = pyvalid.variable(tissue.data, **options)
                found, calls = whole.obs_names.isin(result.tables["foreign"].index), result.highly_variable
                counted = {
                    "calls": len(calls),
                    "far": len(calls.difference(top)),
                    "doublets found": found[doublet].mean(),
                }
                rows.append(
                    {"cells": kind, "other types": types, "others left out": found[tested & ~doublet].mean()} | counted
                )
    table = pd.DataFrame(rows).groupby(["cells", "other types"], sort=False)
    yield table.mean().assign(most_far=table["far"].max())


def genotyped(bench: Bench) -> Figures:
    """Doublets of two donors, which their genotypes show."""
    data = read(path_of(bench, "kang_b_doublets"))
    study = pyvalid.fit_study(data, subject="donor", condition="condition", **QUIET)
    yield pd.crosstab(
        data.obs["multiplets"],
        pd.Series(data.obs_names.isin(foreign_cells(study).index), data.obs_names, name="foreign"),
    )


def real(bench: Bench) -> Figures:
    crest = compared(path_of(bench, "tal1_chimera"), where={"cell_type": "Neural crest"})["mean"]
    yield crest.loc[crest.index.str.match("Xist|Hb[ab]"), ["log2_fold_change", "call", "reason"]]
    means = compared(path_of(bench, "kang_ifnb_2donors"), by="cell_type")["mean"]
    yield means[means.index.isin(INTERFERON)].pivot(columns="group", values="call")


def reads(bench: Bench) -> Figures:
    """The measure by which counts of reads are recognised, in every file."""
    usual = {}
    for path in sorted([*bench.data.glob("*.h5ad"), *bench.data.glob("studies/*.h5ad")])[: bench.size(None, 1)]:
        counts = sparse.csr_array(read(path).X)
        usual[path.stem] = counts_per_molecule(counts.sum(axis=0), (counts > 0).sum(axis=0), counts.shape[0])
    yield pd.DataFrame({"counts a molecule": usual}).rename_axis("file")


def measure(bench: Bench) -> Figures:
    yield from bench.each({"planted": planted, "genotyped": genotyped, "real": real, "reads": reads})
