"""The real studies of the data folder. Each has the column ``donor``, and most have ``cell_type``."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import anndata
import numpy as np

from .bench import Bench

KANG = {"kang_cd4": "CD4 T cells", "kang_monocytes": "CD14+ Monocytes"}
"""Untreated cells of eight donors, so that any split of them is a real null."""
LARGE = KANG | {"onek1k_40": "cd4nc"}
"""A cell type of each study that has thousands of cells, which pairs of genes need."""
OTHERS = ("pig_airway", "onek1k_40", "kang_b_doublets", "tms_liver")
DESIGNS: Mapping[str, dict[str, str]] = {
    "pig_airway": {"condition": "condition", "subject": "donor", "by": "cell_type"},
    "onek1k_40": {"condition": "sex", "subject": "donor", "by": "cell_type"},
    "kang_b_doublets": {"condition": "condition", "subject": "donor", "by": "cell_type"},
    "tms_liver": {"condition": "condition", "subject": "donor", "by": "cell_type"},
    "tal1_chimera": {"condition": "condition", "subject": "donor", "by": "cell_type"},
    "papalexi_crispr": {"condition": "target", "subject": "replicate"},
}
"""The arguments of ``compare`` for each study that has a condition."""
_LEAST_DETECTED = 0.02


@dataclass(frozen=True, eq=False)
class Cells:
    """Real cells of one type, with the genes that are seen in 2% of them. They are shared, so copy before changing."""

    study: str
    kind: str
    data: anndata.AnnData


def path_of(bench: Bench, study: str) -> Path:
    """Its file, in the data folder or in studies/ there."""
    path = bench.data / f"{'kang_ctrl_8donors' if study in KANG else study}.h5ad"
    return path if path.exists() else bench.data / "studies" / path.name


def cells_of(bench: Bench, study: str, kind: str | None = None) -> Cells:
    """One cell type of a study. The names in KANG say which."""
    return _cells(path_of(bench, study), study, kind or KANG[study])


def groups_of(bench: Bench, study: str) -> Iterator[Cells]:
    """Each cell type of a study that changes are planted in, or for a brief trial the first."""
    kinds = [KANG[study]] if study in KANG else np.unique(read(path_of(bench, study)).obs["cell_type"])
    return (cells_of(bench, study, kind) for kind in bench.size(kinds, kinds[:1]))


def planted_in(bench: Bench) -> Iterator[Cells]:
    """Those of every study, or of the one that was named as the case."""
    return (cells for study in bench.cases(dict.fromkeys([*KANG, *OTHERS])) for cells in groups_of(bench, study))


@cache
def read(path: Path) -> anndata.AnnData:
    return anndata.read_h5ad(path)


@cache
def _cells(path: Path, study: str, kind: str) -> Cells:
    data = read(path)
    data = data[data.obs["cell_type"] == kind]
    if study == "kang_b_doublets":  # each donor has both conditions, and a subject must be one population of cells
        data = data[data.obs["condition"] == "ctrl"]
    return Cells(study, kind, data[:, np.asarray((data.X > 0).mean(axis=0)).ravel() > _LEAST_DETECTED].copy())
