"""Time and memory of compare, variable and programs on simulated atlases and a cohort, each as a whole process.

The atlas takes 6 bytes of disk for each count above zero, and --keep keeps it for the next run. Every cell is drawn
afresh. Only its counts above zero are drawn, as a Poisson number of logarithmic bursts, which is a negative binomial.
Cells are stored subject by subject, with the cell types mixed, as when studies are concatenated.
"""

from pathlib import Path
from typing import NamedTuple

import anndata
import h5py
import numpy as np
import pandas as pd
from anndata.io import write_elem
from numpy.typing import NDArray
from scipy import optimize, sparse

from pyvalid.data.opening import open_counts

from ..bench import Bench, Figures
from ..peers import has_peer, run_peer
from ..scoring import score, totals
from ..timing import on_one_core, timed

SUBJECTS, TYPES, DETECTED, CHANGED = 100, 8, 0.15, 0.05
# memento is given this share of the genes of one cell type, and tests this share of those that pass its filter.
MEMENTO_GENES, MEMENTO_TESTS = 25, 25


class Size(NamedTuple):
    cells: int
    genes: int = 10_000
    subjects: int = SUBJECTS
    types: int = TYPES
    expressed: int | None = None
    """The genes beyond so many have about three counts in all the cells of a type."""


SIZES = {"100000": Size(100_000), "1000000": Size(1_000_000), "cohort": Size(400_000, 30_000, 1000, 20, 3000)}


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


def write_atlas(path: Path, size: Size) -> int:
    """Half of the subjects are cases, in whom some genes are twice as high and others thrice as over-dispersed."""
    cells, genes, subjects, types, expressed = size
    rng, each = np.random.default_rng(100), cells // (subjects * types)
    level = rng.normal(0, 1.4, genes) + rng.normal(0, 0.5, (types, genes))
    level += optimize.brentq(lambda shift: (1 - np.exp(-np.exp(level + shift))).mean() - 1.08 * DETECTED, -9, 3)
    log_delta = -1 - 0.35 * level + rng.normal(0, 0.7, level.shape)
    level[:, expressed or genes :] = np.log(3 * types / cells)
    truth = rng.choice(["none", "mean", "residual"], genes, p=[1 - 2 * CHANGED, CHANGED, CHANGED])
    kinds, lengths = [], []
    with h5py.File(path, "w") as file:
        write_elem(file, "/", anndata.AnnData())
        matrix = file.create_group("X")
        matrix.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0"})
        matrix.attrs["shape"] = each * subjects * types, genes
        for name, kind in {"data": np.int16, "indices": np.int32}.items():
            matrix.create_dataset(name, (0,), kind, maxshape=(None,), chunks=(2**18,))
        for subject in range(subjects):
            case, order = subject % 2, rng.permutation(each * types)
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
        donor = np.repeat(np.arange(subjects), each * types)
        obs = pd.DataFrame(
            {"donor": donor, "condition": np.array(["A", "B"])[donor % 2], "type": np.concatenate(kinds)}
        )
        write_elem(file, "obs", obs.astype(str).astype("category").rename(index="cell{}".format))
        write_elem(file, "var", pd.DataFrame({"truth": pd.Categorical(truth)}).rename(index="gene{}".format))
    return int(starts[-1])


def memento_seconds(bench: Bench, atlas: Path) -> float:
    """At its defaults, scaled up to every gene that passes its filter in every cell type."""
    stream = open_counts(atlas, where={"type": "0"})
    counts = stream.select(genes=np.arange(0, len(stream.genes), MEMENTO_GENES)).read()
    data = anndata.AnnData(sparse.csr_matrix(counts.matrix.T), obs=counts.cell_table, var=counts.gene_table)
    seconds = run_peer(bench, "memento", data, bootstraps=10_000, every=MEMENTO_TESTS)[0]["seconds"]
    return seconds * MEMENTO_GENES * TYPES


def measure(bench: Bench) -> Figures:
    for size in bench.size([*bench.cases(SIZES).values()], [Size(12_000, 100)]):
        atlas, out = bench.folder / f"atlas-{size.cells}-{size.genes}.h5ad", bench.folder / "report"
        if not atlas.exists():
            entries = write_atlas(draft := atlas.with_suffix(".part"), size)
            draft.rename(atlas)
            yield f"Wrote {entries / size.cells:,.0f} counts above zero a cell."
        design = [atlas, "--subject=donor", "--by=type", "--force", "--quiet", "--out", out]
        # With -P, the other interpreter does not import the pyvalid of this folder.
        compare, is_cohort = ["-P", "-m", "pyvalid", "compare", "--condition=condition", *design], size.expressed
        yield f"{size.cells:,} cells, {size.genes:,} genes, {size.subjects:,} subjects and {size.types} cell types:"
        if bench.earlier and not is_cohort:
            yield f"The earlier compare, on one core: {on_one_core(compare, bench.earlier)}"
        for command in () if is_cohort else ("variable", "programs"):
            yield f"{command}, on one core: {on_one_core(['-m', 'pyvalid', command, *design])}"
        if size == SIZES["100000"]:
            yield f"compare, on every core: {timed(compare)}"
        yield f"compare, on one core: {(run := on_one_core(compare))}"
        changed, rows = open_counts(atlas).gene_table["truth"], []
        for test in ("mean", "residual"):
            truth = (changed == test).map({True: "higher in B", False: "none"})
            table = pd.read_csv(out / f"{test}.csv", index_col="gene", low_memory=False)
            rows += [{"test": test} | score(calls, truth) for _, calls in table.groupby("group")["call"]]
        yield totals(rows, "test")
        if has_peer(bench, "memento") and not is_cohort:
            theirs = memento_seconds(bench, atlas)
            yield f"memento by donor: {theirs:,.0f} CPU s, which is {theirs / run.cpu_seconds:,.0f} times as long."
