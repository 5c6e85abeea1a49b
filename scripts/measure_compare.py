"""The figures of `compare` in docs/methods/samples.md, with memento-de, PyDESeq2 and scanpy beside them.

    python scripts/measure_compare.py DATA PLANT_CHANGES.py [PART]... --peers PYTHON

DATA holds kang_ctrl_8donors.h5ad and kang_ifnb_2donors.h5ad. PLANT_CHANGES.py defines plant(data, subject, seed,
paired), which gives real cells a condition, A or B, and known changes in variability. PYTHON is an interpreter that
has the peers. The method was tuned on seeds 0 to 2, and its margin once more after seeds 100 to 109.
"""

import json
import os
import resource
import runpy
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any

import anndata
import click
import numpy as np
import pandas as pd
from measure_compare_studies import SIMULATIONS, simulated, thinned_means, thinned_variability

import pyvalid
from pyvalid.analysis.compare.group import GroupComparison
from pyvalid.analysis.compare.measure import Testing, measure
from pyvalid.cli.reporting import print_table
from pyvalid.study.cells.passes import tally_counts
from pyvalid.study.design.matrix import Design
from pyvalid.study.joint.engine import sample

KINDS = ("CD4 T cells", "CD14+ Monocytes")
QUIET: dict[str, Any] = {"jobs": 1, "progress": False}
# memento takes about a minute a study with 1,000 bootstraps, and ten times that with its default.
MEMENTO_SEEDS, MEMENTO_EVERY = 2, 10
# Only the first part takes all the seeds.
OTHER_SEEDS = 10

type Rows = Iterator[dict[str, Any]]


@dataclass(frozen=True)
class Bench:
    data: Path
    planter: Path
    peers: Path | None
    seeds: Sequence[int]

    @cached_property
    def plant(self) -> Callable[..., anndata.AnnData]:
        return runpy.run_path(str(self.planter))["plant"]

    @cached_property
    def cells(self) -> dict[str, anndata.AnnData]:
        data = anndata.read_h5ad(self.data / "kang_ctrl_8donors.h5ad")
        return {kind: data[data.obs["cell_type"] == kind].copy() for kind in KINDS}

    def peer(self, name: str, study: anndata.AnnData, *numbers: int) -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as folder:
            study.write_h5ad(source := Path(folder, "study.h5ad"))
            runner, out = Path(__file__).with_name("measure_compare_peers.py"), Path(folder, "out.json")
            subprocess.run(
                [str(each) for each in (self.peers, "-W", "ignore", runner, name, source, out, *numbers)], check=True
            )
            return json.loads(out.read_text())


def compared(study: anndata.AnnData) -> Any:
    return pyvalid.compare(study, condition="condition", subject="donor", relabellings=0, **QUIET)


def score(calls: Mapping[str, str] | pd.Series, truth: pd.Series) -> dict[str, int]:
    """A call is false unless the gene changed, and in the direction called."""
    right = sum(truth[gene] == call for gene, call in calls.items())
    return {"studies": 1, "planted": int((truth != "none").sum()), "true": right, "false": len(calls) - right}


def totals(rows: Rows, *by: str) -> pd.DataFrame:
    table = pd.DataFrame(rows).groupby(list(by), sort=False).sum(numeric_only=True)
    false_share = table["false"] / (table["true"] + table["false"])
    return table.assign(false_share=false_share, found=table["true"] / table["planted"])


def planted(bench: Bench) -> pd.DataFrame:
    """Residual calls where changes in variability were planted in real cells."""

    def five_donors(cells: anndata.AnnData, seed: int) -> anndata.AnnData:
        chosen = np.random.default_rng([seed, 5]).choice(np.unique(cells.obs["donor"]), 5, replace=False)
        return bench.plant(cells[cells.obs["donor"].isin(chosen)], "donor", seed)

    designs = {
        "4 against 4 donors": lambda cells, seed: bench.plant(cells, "donor", seed),
        "paired": lambda cells, seed: bench.plant(cells, "donor", seed, True),
        "2 against 3 donors": five_donors,
        "4 against 4, by thinning": thinned_variability,
    }

    def rows() -> Rows:
        for design, make in designs.items():
            for kind, cells in bench.cells.items():
                for seed in bench.seeds:
                    study = make(cells, seed)
                    yield {"design": design, "cells": kind} | score(
                        compared(study).called("residual")["call"], study.var["truth"]
                    )

    found = list(rows())
    return totals(iter(found + [row | {"cells": "both"} for row in found]), "design", "cells")


def memento(bench: Bench) -> pd.DataFrame:
    """The same beside memento by donor, with 1,000 bootstraps, on the first seeds."""

    def rows() -> Rows:
        for cells in bench.cells.values():
            for seed in bench.seeds[:MEMENTO_SEEDS]:
                study = bench.plant(cells, "donor", seed)
                yield {"method": "compare"} | score(compared(study).called("residual")["call"], study.var["truth"])
                yield {"method": "memento"} | score(bench.peer("memento", study, 1000)["calls"], study.var["truth"])

    return totals(rows(), "method")


def nulls(bench: Bench) -> pd.DataFrame:
    """Calls in each of the 35 ways to split the donors 4 against 4, where nothing was planted."""
    rows = []
    for kind, cells in bench.cells.items():
        counts, (donor, donors) = pyvalid.read_counts(cells), pd.factorize(cells.obs["donor"])
        tallied, testing = tally_counts(counts.matrix, donor), Testing()
        for others in combinations(range(1, 8), 4):
            design = Design.of(donors, np.isin(range(8), others))
            group = GroupComparison(
                measure(tallied, design, testing), design, testing.thresholds, counts.genes, counts.cells
            )
            noisier = group.noise["call"].ne("no call").sum()
            rows.append({"cells": kind, **group.tests()["called"].to_dict(), "overall noise": noisier})
    return (
        pd.DataFrame(rows).groupby("cells").agg(["mean", "max"]).stack(level=1).rename_axis(["cells", "of 35 splits"])
    )


def means(bench: Bench) -> pd.DataFrame:
    """Calls where only means were changed, beside PyDESeq2 on pseudobulk. Every call of variability is false."""

    def rows() -> Rows:
        for cells in bench.cells.values():
            for seed in bench.seeds[:OTHER_SEEDS]:
                study = thinned_means(cells, seed)
                result, truth = compared(study), study.var["truth"]
                yield {"method": "compare, mean"} | score(result.called("mean")["call"], truth)
                for test in ("dispersion", "residual"):
                    yield {"method": f"compare, {test}"} | score(
                        result.called(test)["call"], truth.map(lambda _: "none")
                    )
                if bench.peers:
                    yield {"method": "PyDESeq2"} | score(bench.peer("pydeseq2", study)["calls"], truth)

    return totals(rows(), "method")


def unlike(bench: Bench) -> pd.DataFrame:
    """Calls in simulated studies that are unlike Kang's."""

    def rows() -> Rows:
        for name, settings in SIMULATIONS.items():
            for seed in bench.seeds[:OTHER_SEEDS]:
                result = compared(study := simulated(seed, **settings))
                for test in ("residual", "mean"):
                    yield {"study": name, "test": test} | score(result.called(test)["call"], study.var[test])

    return totals(rows(), "study", "test")


def interferon(bench: Bench) -> pd.DataFrame:
    """Three genes that are off in untreated monocytes."""
    source, where = bench.data / "kang_ifnb_2donors.h5ad", {"cell_type": KINDS[1]}
    result = pyvalid.compare(source, condition="condition", subject="donor", where=where, relabellings=0, **QUIET)
    return result["mean"].loc[["CCL8", "IFIT1", "CXCL11"], ["log2_fold_change", "low", "high", "prob", "call"]]


def without_size_factors(model: Any, counts: pyvalid.Counts, settings: pyvalid.Settings) -> pyvalid.Fit:
    """A planted fault: an engine that gives every cell the same size."""
    faulty = replace(model, resolved=replace(model.fixed, factors=np.ones(len(counts.cells))))
    return replace(sample(faulty, counts, settings), model=model)


def checks(bench: Bench) -> pd.DataFrame:
    """`crosscheck` against NUTS, `audit` and `sbc`, on 8 genes, under the priors learned from all of them."""
    verdicts, seed = dict[str, dict[str, str]](), bench.seeds[0]
    counts = pyvalid.read_counts(bench.plant(bench.cells[KINDS[1]], "donor", seed))
    genes = np.sort(np.random.default_rng(seed).choice(len(counts.genes), 8, replace=False))
    model = pyvalid.MultiSample(subject="donor", condition="condition").resolve(counts).select(genes)
    counts, options = counts.select(genes=genes), {"model": model, "seed": seed, **QUIET}
    nuts = pyvalid.fit(counts, engine="nuts", no_filter=True, min_ess=1000, **options)

    def record(engine: str, check: str, result: Any) -> None:
        verdicts.setdefault(engine, {})[check] = result.verdict
        click.echo(f"{engine}, {check}: {result.verdict}")

    engines = {"quadrature": (sample, 1000, 100), "planted fault": (without_size_factors, 100, 10)}
    for name, (engine, min_ess, sims) in engines.items():
        fit = pyvalid.fit(counts, engine=engine, no_filter=True, min_ess=min_ess, **options)
        record(name, "crosscheck", pyvalid.crosscheck(fit, nuts))
        record(name, "audit", pyvalid.audit(fit))
        record(name, "sbc", pyvalid.sbc(like=counts, engine=engine, sims=sims, **options))
    return pd.DataFrame(verdicts).rename_axis("check")


def speed(bench: Bench) -> pd.DataFrame:
    """CPU seconds of the whole process. memento runs at its defaults, on a tenth of the genes, and is scaled up."""
    study, times = bench.plant(bench.cells[KINDS[0]], "donor", bench.seeds[0]), []
    with tempfile.TemporaryDirectory() as folder:
        study.write_h5ad(source := Path(folder, "study.h5ad"))
        command = [sys.executable, "-m", "pyvalid", "compare", str(source), "--condition=condition", "--subject=donor"]
        for run in range(3):
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            subprocess.run([*command, "--quiet", f"--out={folder}/{run}"], stdout=subprocess.DEVNULL, check=True)
            times.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
    seconds = {"compare, with its report (median of 3)": float(np.median(times))}
    if bench.peers:
        seconds["memento by donor"] = bench.peer("memento", study, 10_000, MEMENTO_EVERY)["seconds"]
    table = pd.DataFrame({"cpu_seconds": seconds}).rename_axis("method")
    return table.assign(times_compare=table["cpu_seconds"] / np.median(times))


PARTS = {part.__name__: part for part in (planted, memento, nulls, means, unlike, interferon, checks, speed)}


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("planter", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("parts", nargs=-1, type=click.Choice([*PARTS, "fits"]))
@click.option("--peers", type=click.Path(exists=True, path_type=Path), help="A Python that has the peers.")
@click.option("--seeds", nargs=2, type=int, default=(200, 220), help="The first seed, and one past the last.")
def main(data: Path, planter: Path, parts: tuple[str, ...], peers: Path | None, seeds: tuple[int, int]) -> None:
    os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # Idle threads would count as CPU time.
    bench = Bench(data, planter, peers, range(*seeds))
    for name, part in PARTS.items():
        if name in (parts or PARTS) and (peers or part is not memento):
            click.echo(part.__doc__)
            print_table(part(bench))
    if "fits" in parts or not parts:  # `differential` and `variable`, with scanpy
        import measure_calls

        measure_calls.measure(data.parent, peers, bench.seeds[:OTHER_SEEDS])


if __name__ == "__main__":
    main()
