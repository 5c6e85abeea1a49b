"""Figures in docs/methods/calls.md: calls and smFISH on plates, checked calls on droplets, and the memory of denoise.

    python scripts/measure_analyses.py DATA OUT [grun] [checked] [memory]

DATA holds grun2014/ and kang_ctrl_8donors.h5ad. The fits and reports stay in OUT.
"""

import subprocess
import sys
from itertools import product
from pathlib import Path
from typing import Any

import anndata
import click
import numpy as np
import pandas as pd
from timing import timed

import pyvalid
from pyvalid import Basics, Counts, Fit, Run
from pyvalid.analysis.denoise.run import peak_memory
from pyvalid.analysis.draws import medians
from pyvalid.cli.reporting import print_table


def run(*arguments: object) -> None:
    """A command, as a user would run it."""
    subprocess.run([sys.executable, "-m", "pyvalid", *map(str, arguments), "--force"], check=True, capture_output=True)


def compare_rules(first: Fit, second: Fit) -> None:
    rules: list[dict[str, Any]] = [{}, {"change_prior": "basics", "offset": "basics"}]
    for options in rules:
        result = pyvalid.differential(first, second, **options)
        print(options or "default", f"offset {result.offset:.3f};", result.tests["called"].to_dict(), result.noise)
    print(f"BASiCS's offset rests on {result.offset_genes} of {len(result.genes)} genes.\n")


def smfish(folder: Path) -> pd.DataFrame:
    """Each gene's mean molecules per cell, and its over-dispersion by moments with cell area as the size factor."""
    parts = []
    for path in sorted(folder.glob("*.csv")):
        table = pd.read_csv(path)
        table = table.assign(size=table.pop("Area").pipe(lambda area: area / area.mean()))
        condition = "2i" if path.stem.endswith("2i") else "serum"
        parts.append(table.melt("size", var_name="gene", value_name="count").assign(condition=condition))

    def moments(cells: pd.DataFrame) -> pd.Series:
        mean = cells["size"] * cells["count"].mean()
        excess = ((cells["count"] - mean) ** 2 - mean).sum() / (mean**2).sum()
        return pd.Series({"mu": cells["count"].mean(), "delta": excess})

    return pd.concat(parts).groupby(["gene", "condition"])[["size", "count"]].apply(moments)


def compare_smfish(folder: Path, fits: dict[str, Fit]) -> None:
    estimates = {
        condition: pd.DataFrame({name: medians(fit, name) for name in ("mu", "delta")}, index=fit.counts.genes)
        for condition, fit in fits.items()
    }
    fish = smfish(folder)
    print("Not among the fitted genes:", list(fish.index.levels[0].difference(fits["2i"].counts.genes)))
    both = fish.add_suffix("_fish").join(pd.concat(estimates, names=["condition"]).swaplevel(), how="inner")
    print_table(both)
    for name in ("mu", "delta"):
        logs = np.log(both[[name, f"{name}_fish"]])
        ratio = np.exp(np.median(logs[name] - logs[f"{name}_fish"]))
        print(f"{name}: correlation of logs {logs.corr().iloc[0, 1]:.2f}, median ratio to smFISH {ratio:.2f}")
    change = np.log2(both.xs("2i", level="condition") / both.xs("serum", level="condition"))[["mu_fish", "mu"]]
    calls = pyvalid.differential(*fits.values()).genes
    print(f"log2 (2i / serum) before the offset: correlation {change.corr().iloc[0, 1]:.2f}")
    print_table(change.join(calls[["mean_log2_fold_change", "mean_call", "residual_call"]]))


def grun(data: Path, out: Path) -> None:
    folder, paths = data / "grun2014", {condition: out / f"{condition}.nc" for condition in ("2i", "serum")}
    options: list[Any] = ["--spike-ins", folder / "spike_molecules.csv", "--cell-table", folder / "cells.csv"]
    options += ["--batch", "batch"]
    for condition, path in paths.items():
        run("fit", folder / "counts.csv.gz", *options, "--where", f"condition={condition}", "--out", path)
    fits = {condition: pyvalid.load_fit(path) for condition, path in paths.items()}
    print(*fits.values(), pyvalid.variable(fits["2i"]), sep="\n")
    for rule in ("counts", "basics"):
        print(f"--rule {rule}:", pyvalid.variable(fits["2i"], rule=rule).shares["overall"].mean().round(3).to_dict())  # type: ignore[union-attr]
    compare_rules(*fits.values())
    compare_smfish(folder / "smfish", fits)


def checked(data: Path, out: Path) -> None:
    """Both rules on the monocytes of eight donors. Only the fit's counts are used, so it is short."""
    options: dict[str, Any] = {"jobs": 1, "progress": False}
    where = {"cell_type": "CD14+ Monocytes"}
    fit = pyvalid.fit(data / "kang_ctrl_8donors.h5ad", where=where, batch="donor", warmup=100, draws=20, **options)
    for prior, sims in {"learned": 8, "basics": 2}.items():
        result = pyvalid.check_calls(fit, change_prior=prior, sims=sims, seed=100, **options)
        print(f"--change-prior {prior} --sims {sims}", flush=True)
        print_table(result.blocks.drop(columns="reading"))
        print_table(result.plan)
        result.save(out / f"checked-{prior}", force=True)


def memory(data: Path, out: Path) -> None:
    """The peak of `denoise --out --into` beside its estimate, on sparse and deep counts of two sizes."""
    for (genes, cells), mean in product([(1000, 2500), (2500, 10_000)], (0.1, 2.0)):
        rng = np.random.default_rng(0)
        counts = Counts.from_arrays(rng.poisson(mean, (genes, cells)))
        model = Basics(spikes=False).resolve(counts)
        shapes = {name: value.shape for name, value in model.draw_prior(counts, rng).items()}
        draws = {name: rng.lognormal(0, 0.1, (2, 50, *shape)).astype(np.float32) for name, shape in shapes.items()}
        fit = Fit.from_arrays(draws, model, counts, Run(engine="made-up", seed=0, warmup=0, thin=1, seconds=0))
        path, into = fit.save(out / "memory.nc", force=True), out / "memory.h5ad"
        names = {"obs": pd.DataFrame(index=counts.cells), "var": pd.DataFrame(index=counts.genes)}
        anndata.AnnData(counts.matrix.T.tocsr(), **names).write_h5ad(into)
        arguments = ["-m", "pyvalid", "denoise", path, "--quiet", "--into", into, "--out", out / "memory", "--force"]
        peak, estimate = timed(arguments).gigabytes, peak_memory(fit, rates=True) / 1e9
        above = counts.matrix.nnz / genes / cells
        print(f"{genes} x {cells}, {above:.0%} above zero: {peak:.2f} GB, estimated {estimate:.2f}", flush=True)


PARTS = {"grun": grun, "checked": checked, "memory": memory}


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(data: Path, out: Path, parts: tuple[str, ...]) -> None:
    out.mkdir(parents=True, exist_ok=True)
    for part in parts or PARTS:
        PARTS[part](data, out)


if __name__ == "__main__":
    main()
