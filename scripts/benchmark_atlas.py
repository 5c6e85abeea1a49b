"""Time `compare --by` on a simulated atlas, as a whole process, beside memento by donor. It needs Linux.

    python scripts/benchmark_atlas.py FOLDER [--cells 1000000] [--genes 10000] [--peers PYTHON]

The atlas is written to FOLDER, at 6 bytes for each count above zero, and removed afterwards unless --keep is given.
Every cell is drawn afresh. Only its counts above zero are drawn, as a Poisson number of logarithmic bursts, which is a
negative binomial. Cells are stored subject by subject, with the cell types mixed, as when studies are concatenated.
"""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import anndata
import click
import h5py
import numpy as np
import pandas as pd
from anndata.io import write_elem
from numpy.typing import NDArray
from scipy import optimize, sparse

from pyvalid.data.opening import open_counts

SUBJECTS, TYPES, DETECTED, CHANGED = 100, 8, 0.15, 0.05
# memento is given this share of the genes of one cell type, and tests this share of those that pass its filter.
MEMENTO_GENES, MEMENTO_TESTS = 25, 25


def draw_sample(log_mu: NDArray, log_delta: NDArray, cells: int, rng: np.random.Generator) -> sparse.csr_array:
    """(cell, gene) counts. A cell's number of bursts is in proportion to its size."""
    odds, owners = (
        np.exp(log_mu + log_delta),
        np.repeat(np.arange(cells, dtype=np.int32), 1 + rng.poisson(rng.gamma(8, 4, cells))),
    )
    bursts = rng.poisson(cells * np.log1p(odds) / np.exp(log_delta))
    sizes = rng.logseries(np.repeat(odds / (1 + odds), bursts)).astype(np.int32)
    cell, starts = owners[rng.integers(len(owners), size=len(sizes))], np.append(0, bursts.cumsum()).astype(np.int32)
    matrix = sparse.csc_array((sizes, cell, starts), shape=(cells, len(log_mu))).tocsr()
    matrix.sum_duplicates()
    return matrix


def write_atlas(path: Path, cells: int, genes: int) -> int:
    """Half of the subjects are cases, in whom some genes are twice as high and others thrice as over-dispersed."""
    rng, each = np.random.default_rng(100), cells // (SUBJECTS * TYPES)
    level = rng.normal(0, 1.4, genes) + rng.normal(0, 0.5, (TYPES, genes))
    level += optimize.brentq(lambda shift: (1 - np.exp(-np.exp(level + shift))).mean() - 1.08 * DETECTED, -9, 3)
    log_delta = -1 - 0.35 * level + rng.normal(0, 0.7, level.shape)
    truth = rng.choice(["none", "mean", "residual"], genes, p=[1 - 2 * CHANGED, CHANGED, CHANGED])
    kinds, lengths = [], []
    with h5py.File(path, "w") as file:
        write_elem(file, "/", anndata.AnnData())
        matrix = file.create_group("X")
        matrix.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0"})
        matrix.attrs["shape"] = each * SUBJECTS * TYPES, genes
        for name, kind in {"data": np.int16, "indices": np.int32}.items():
            matrix.create_dataset(name, (0,), kind, maxshape=(None,), chunks=(2**18,))
        for subject in range(SUBJECTS):
            case, order = subject % 2, rng.permutation(each * TYPES)
            own_mu = level + rng.normal(0, 0.15, level.shape) + case * np.log(2) * (truth == "mean")
            own_delta = log_delta + rng.normal(0, 0.15, level.shape) + case * np.log(3) * (truth == "residual")
            rows = sparse.vstack([draw_sample(*own, each, rng) for own in zip(own_mu, own_delta, strict=True)], "csr")[
                order
            ]
            for name, values in {"data": np.minimum(rows.data, 2**15 - 1), "indices": rows.indices}.items():
                matrix[name].resize((len(matrix[name]) + len(values),))
                matrix[name][-len(values) :] = values.astype(matrix[name].dtype)
            kinds.append(order // each)
            lengths.append(np.diff(rows.indptr))
        matrix["indptr"] = starts = np.append(0, np.concatenate(lengths).cumsum(dtype=np.int64))
        donor = np.repeat(np.arange(SUBJECTS), each * TYPES)
        obs = pd.DataFrame(
            {"donor": donor, "condition": np.array(["A", "B"])[donor % 2], "type": np.concatenate(kinds)}
        )
        write_elem(file, "obs", obs.astype(str).astype("category").rename(index="cell{}".format))
        write_elem(file, "var", pd.DataFrame({"truth": pd.Categorical(truth)}).rename(index="gene{}".format))
    return int(starts[-1])


def memento_seconds(atlas: Path, peers: Path) -> float:
    """At its defaults, scaled up to every gene that passes its filter in every cell type."""
    stream = open_counts(atlas, where={"type": "0"})
    counts = stream.select(genes=np.arange(0, len(stream.genes), MEMENTO_GENES)).read()
    source, out = atlas.with_name("few.h5ad"), atlas.with_name("memento.json")
    data = anndata.AnnData(sparse.csr_matrix(counts.matrix.T), obs=counts.cell_table, var=counts.gene_table)
    data.write_h5ad(source)
    runner = Path(__file__).with_name("measure_compare_peers.py")
    subprocess.run([peers, "-W", "ignore", runner, "memento", source, out, "10000", str(MEMENTO_TESTS)], check=True)
    return json.loads(out.read_text())["seconds"] * MEMENTO_GENES * TYPES


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--cells", default=1_000_000, show_default=True)
@click.option("--genes", default=10_000, show_default=True)
@click.option("--jobs", default=1, show_default=True)
@click.option("--peers", type=click.Path(exists=True, path_type=Path), help="A Python that has memento-de.")
@click.option("--keep", is_flag=True, help="Keep the atlas for the next run.")
def main(folder: Path, cells: int, genes: int, jobs: int, peers: Path | None, keep: bool) -> None:
    os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # Idle threads would count as CPU time.
    folder.mkdir(parents=True, exist_ok=True)
    atlas, out = folder / f"atlas-{cells}-{genes}.h5ad", folder / "report"
    try:
        if not atlas.exists():
            # A child's peak memory starts from its parent's, so the atlas is made in a process of its own.
            with ProcessPoolExecutor(1) as pool:
                entries = pool.submit(write_atlas, atlas, cells, genes).result()
            click.echo(f"Wrote {entries / cells:,.0f} counts above zero a cell.")
        line = ["compare", atlas, "--condition=condition", "--subject=donor", "--by=type", f"--jobs={jobs}", "--force"]
        began = time.perf_counter()
        process = subprocess.Popen([sys.executable, "-m", "pyvalid", *map(str, line), f"--out={out}"])
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise click.ClickException("compare failed.")
        seconds, wall = usage.ru_utime + usage.ru_stime, time.perf_counter() - began
        click.echo(
            f"compare: {seconds:,.0f} CPU s, {wall:,.0f} s in all, {usage.ru_maxrss * 1024 / 1e9:.2f} GB at most."
        )
        truth = open_counts(atlas).gene_table["truth"]
        for test in ("mean", "residual"):
            table = pd.read_csv(out / f"{test}.csv", index_col="gene", low_memory=False)
            calls = table["call"][table["call"].str.startswith("higher")]
            right = ((calls == "higher in B").to_numpy() & (truth[calls.index] == test).to_numpy()).sum()
            click.echo(
                f"{test}: {right:,} of {TYPES * (truth == test).sum():,} found, with {len(calls) - right:,} false."
            )
        if peers:
            theirs = memento_seconds(atlas, peers)
            click.echo(f"memento by donor: {theirs:,.0f} CPU s, which is {theirs / seconds:,.0f} times as long.")
    finally:
        if not keep:
            atlas.unlink(missing_ok=True)


if __name__ == "__main__":
    main()
