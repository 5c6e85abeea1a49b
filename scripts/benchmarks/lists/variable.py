"""Variable genes that repeat in two halves of the cells, and the time of variable, beside scanpy."""

import json

import numpy as np
import pandas as pd

import pyvalid

from ..bench import Bench, Figures
from ..peers import has_peer
from ..studies import read
from ..timing import on_one_core

SCANPY = """
import json, sys, scanpy
tops = []
for path in sys.argv[2:]:
    data = scanpy.read_h5ad(path)
    scanpy.pp.filter_genes(data, min_cells=max(2, data.n_obs // 100))
    find = scanpy.pp if sys.argv[1] == "seurat_v3" else scanpy.experimental.pp
    find.highly_variable_genes(data, flavor=sys.argv[1], n_top_genes=100)
    tops.append(list(data.var_names[data.var["highly_variable"]]))
print(json.dumps(tops))
"""


def repeats(bench: Bench) -> Figures:
    """The genes shared by the top 100 of two random halves of the cells."""
    table, tissue = {}, read(bench.data / "kang2018.h5ad")
    for kind in ("NK cells", "B cells", "CD4 T cells")[: bench.size(3, 1)]:
        cells = tissue[tissue.obs["cell_type"] == kind]
        orders = (np.random.default_rng(seed).permutation(cells.n_obs) for seed in bench.seeds)
        halves = [cells[np.sort(order[half::2])].copy() for order in orders for half in (0, 1)]
        tops = {
            name: [pyvalid.variable(half, subject=subject, progress=False).genes.index[:100] for half in halves]
            for name, subject in {"variable": None, "variable --subject donor": "donor"}.items()
        }
        if has_peer(bench, "scanpy"):
            paths = [bench.folder / f"{at}.h5ad" for at in range(len(halves))]
            for half, path in zip(halves, paths, strict=True):
                half.write_h5ad(path)
            for flavour in ("seurat_v3", "pearson_residuals"):
                tops[f"scanpy {flavour}"] = json.loads(on_one_core(["-c", SCANPY, flavour, *paths], bench.peers).output)
        table[kind] = {
            name: np.mean([len({*first} & {*second}) for first, second in zip(each[::2], each[1::2], strict=True)])
            for name, each in tops.items()
        }
    yield pd.DataFrame(table).rename_axis("method")


def speed(bench: Bench) -> Figures:
    """Whole processes on the CD4 T cells."""
    tissue, runs = read(bench.data / "kang2018.h5ad"), bench.size(3, 1)
    tissue[tissue.obs["cell_type"] == "CD4 T cells"].copy().write_h5ad(path := bench.folder / "cells.h5ad")
    command = ["-m", "pyvalid", "variable", path, "--subject=donor", "--quiet"]
    yield f"variable: {on_one_core(command, runs=runs)}"
    yield f"with its report: {on_one_core([*command, '--force', '--out', bench.folder / 'out'], runs=runs)}"
    if has_peer(bench, "scanpy"):
        yield f"scanpy seurat_v3: {on_one_core(['-c', SCANPY, 'seurat_v3', path], bench.peers, runs)}"


def measure(bench: Bench) -> Figures:
    return bench.each({"repeats": repeats, "speed": speed})
