"""The figures of `variable` and `differential` in docs/methods/calls.md, with scanpy beside them.

    python scripts/measure_calls.py SHARED [planted] [shifted] [repeats] [speed] --peers PYTHON

SHARED holds data/, faults/ and tools/plant_changes.py. PYTHON is an interpreter that has scanpy and scikit-misc.
"""

import json
import os
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import anndata
import click
import numpy as np
import pandas as pd
from scipy import sparse

import pyvalid
from pyvalid.cli.reporting import print_table

SEEDS = range(100, 110)
# The default calls rest on the counts, so the draws need be no more than a token.
SHORT_FIT = {"chains": 1, "warmup": 100, "draws": 20, "jobs": 1, "progress": False}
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


def cells_of(path: Path, kind: str) -> anndata.AnnData:
    data = anndata.read_h5ad(path)
    return data[data.obs["cell_type"] == kind].copy()


def fits_of(data: anndata.AnnData) -> list[pyvalid.Fit]:
    return [pyvalid.fit(data, where={"condition": side}, batch="donor", **SHORT_FIT) for side in "AB"]  # type: ignore[arg-type]


def planted(shared: Path, peers: Path | None, seeds: Sequence[int]) -> None:
    """`fit --batch donor` of each of two random groups of donors, then `differential`."""
    plant, rows = runpy.run_path(str(shared / "tools" / "plant_changes.py"))["plant"], []
    for kind in ("CD4 T cells", "CD14+ Monocytes"):
        cells = cells_of(shared / "data" / "kang_ctrl_8donors.h5ad", kind)
        for seed in seeds:
            data = plant(cells, "donor", seed)
            calls, truth = pyvalid.differential(*fits_of(data), labels=("A", "B")).called("residual"), data.var["truth"]
            right = int((calls["call"] == truth[calls.index]).sum())
            rows.append((kind, int((truth != "none").sum()), right, len(calls) - right))
    table = pd.DataFrame(rows, columns=["cells", "planted", "true", "false"]).groupby("cells").sum()
    table.loc["both"] = table.sum()
    shares = {
        "false share": table["false"] / (table["true"] + table["false"]),
        "found": table["true"] / table["planted"],
    }
    print_table(table.assign(**shares))


def shifted(shared: Path, peers: Path | None, seeds: Sequence[int]) -> None:
    """Genes that differ between donors in mean alone, and markers of 2% of the cells, in CD4 T cells.

    The first are ordinary genes whose counts are thinned to an eighth in half of group A's donors. The markers are
    ordinary genes with ten times their mean count, and 5 more, added in 2% of the cells.
    """
    cells, rows = cells_of(shared / "data" / "kang_ctrl_8donors.h5ad", "CD4 T cells"), []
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
    print(f"Of {60 * len(seeds)} genes whose mean alone differs between donors, {variable} are highly variable")
    print(f"({ignoring} without --subject), and {changed} are called as changes in residual over-dispersion.")
    print(f"Of {20 * len(seeds)} markers of 2% of the cells, {found} are highly variable.")
    files = {"source": shared / "faults" / "batch_shift.csv", "cell_table": shared / "faults" / "batch_shift_cells.csv"}
    fit = pyvalid.fit(**files, batch="batch", jobs=1, progress=False)  # type: ignore[arg-type]
    for rule in ("counts", "basics"):
        print(f"batch_shift.csv, --rule {rule}:", list(pyvalid.variable(fit, rule=rule).highly_variable))
    print()


def repeats(shared: Path, peers: Path | None, seeds: Sequence[int]) -> None:
    """The genes shared by the top 100 of two random halves of the cells."""
    table = {}
    for kind in ("NK cells", "B cells", "CD4 T cells"):
        cells = cells_of(shared / "data" / "kang2018.h5ad", kind)
        orders = (np.random.default_rng(seed).permutation(cells.n_obs) for seed in seeds)
        halves = [cells[np.sort(order[half::2])].copy() for order in orders for half in (0, 1)]
        tops = {
            name: [pyvalid.variable(half, subject=subject, progress=False).genes.index[:100] for half in halves]
            for name, subject in {"variable": None, "variable --subject donor": "donor"}.items()
        }
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder) / f"{at}.h5ad" for at in range(len(halves))]
            for half, path in zip(halves, paths, strict=True):
                half.write_h5ad(path)
            for flavour in ("seurat_v3", "pearson_residuals") if peers else ():
                run = subprocess.run([str(peers), "-c", SCANPY, flavour, *paths], capture_output=True, check=True)
                tops[f"scanpy {flavour}"] = json.loads(run.stdout)
        table[kind] = {
            name: np.mean([len({*first} & {*second}) for first, second in zip(each[::2], each[1::2], strict=True)])
            for name, each in tops.items()
        }
    print_table(pd.DataFrame(table).rename_axis("method"))


def speed(shared: Path, peers: Path | None, seeds: Sequence[int]) -> None:
    """Whole processes on the CD4 T cells: the least of three runs."""
    with tempfile.TemporaryDirectory() as folder:
        cells_of(shared / "data" / "kang2018.h5ad", "CD4 T cells").write_h5ad(path := Path(folder) / "cells.h5ad")
        ours = [sys.executable, "-m", "pyvalid", "variable", path, "--subject", "donor"]
        commands = {"variable": ours, "variable, with its report": [*ours, "--out", Path(folder) / "out", "--force"]}
        for name, command in (
            commands | ({"seurat_v3": [peers, "-c", SCANPY, "seurat_v3", path]} if peers else {})
        ).items():
            runs = []
            for _ in range(3):
                before = time.perf_counter(), sum(os.times()[2:4])
                subprocess.run([*map(str, command)], capture_output=True, check=True)
                runs.append(np.subtract((time.perf_counter(), sum(os.times()[2:4])), before))
            print("{}: {:.2f} s, and {:.2f} CPU s".format(name, *np.min(runs, axis=0)))


PARTS = {"planted": planted, "shifted": shifted, "repeats": repeats, "speed": speed}


def measure(shared: Path, peers: Path | None, seeds: Sequence[int] = SEEDS, parts: Sequence[str] = ()) -> None:
    """Print the figures of these parts, or of all."""
    for part in parts or PARTS:
        PARTS[part](shared, peers, seeds)


@click.command(help=__doc__)
@click.argument("shared", type=click.Path(exists=True, path_type=Path))
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--peers", type=click.Path(exists=True, path_type=Path))
@click.option("--seeds", nargs=2, type=int, default=(SEEDS.start, SEEDS.stop), help="The first, and one past the last.")
def main(shared: Path, parts: tuple[str, ...], peers: Path | None, seeds: tuple[int, int]) -> None:
    measure(shared, peers, range(*seeds), parts)


if __name__ == "__main__":
    main()
