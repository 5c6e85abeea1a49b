"""The figures in docs/guide/genes.md: calls, smFISH and checked calls on real data.

    python scripts/measure_analyses.py DATA OUT [grun] [checked] [droplet] [unequal]

DATA holds grun2014/ and kang2018.h5ad. The fits and reports stay in OUT, and later parts use the earlier fits.
"""

import subprocess
import sys
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd

import pyvalid
from pyvalid import Counts, Fit, Settings
from pyvalid.analysis.differential import CHANGE_PRIORS
from pyvalid.analysis.draws import medians
from pyvalid.checks.calls import SHORT_RUN
from pyvalid.cli.reporting import print_table
from pyvalid.engines import gibbs
from pyvalid.models.model import Model


def run(*arguments: object) -> None:
    """A command, as a user would run it."""
    subprocess.run([sys.executable, "-m", "pyvalid", *map(str, arguments), "--force"], check=True, capture_output=True)


def compare_rules(first: Fit, second: Fit) -> None:
    for options in ({}, {"change_prior": "basics"}, {"change_prior": "basics", "offset": "basics"}):
        result = pyvalid.differential(first, second, **options)
        print(options or "default", f"offset {result.offset:.3f};", result.tests["called"].to_dict())
    print(f"BASiCS's offset rests on {result.offset_genes} of {len(result.genes)} genes.\n")


def check_both_priors(fit: Fit, out: Path) -> None:
    """`pyvalid check-calls` with each --change-prior. The trials are the same, so they are fitted once."""
    fits: dict[tuple[int, bytes], Fit] = {}

    def remembering(model: Model, counts: Counts, settings: Settings) -> Fit:
        key = settings.seed, counts.matrix.data.tobytes()
        if key not in fits:
            fits[key] = gibbs.sample(model, counts, settings)
        return fits[key]

    for prior in CHANGE_PRIORS:
        result = pyvalid.check_calls(fit, engine=remembering, change_prior=prior, jobs=1, progress=False, **SHORT_RUN)
        print(f"--change-prior {prior}", flush=True)
        print_table(result.blocks.drop(columns="reading"))
        result.save(out / prior, force=True)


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
    compare_rules(*fits.values())
    compare_smfish(folder / "smfish", fits)


def checked(data: Path, out: Path) -> None:
    check_both_priors(pyvalid.load_fit(out / "2i.nc"), out / "checked-2i")


def droplet(data: Path, out: Path) -> None:
    paths = {kind: out / f"{kind.split()[0]}.nc" for kind in ("NK cells", "B cells")}
    for kind, path in paths.items():
        run("fit", data / "kang2018.h5ad", "--batch", "donor", "--where", f"cell_type={kind}", "--out", path)
    first, second = map(pyvalid.load_fit, paths.values())
    print(first, second, sep="\n")
    print(pyvalid.variable(first))
    compare_rules(first, second)
    check_both_priors(first, out / "checked-NK")


def unequal(data: Path, out: Path) -> None:
    """Real cells of one type, with one group a sixth of the other's size and half its depth. Every call is false."""
    counts, rng = pyvalid.load_fit(out / "B.nc").counts, np.random.default_rng(0)
    few = rng.permutation(len(counts.cells)) < len(counts.cells) // 7
    small, large = counts.select(cells=few), counts.select(cells=~few)
    thinned = Counts.from_arrays(rng.binomial(small.matrix.toarray(), 0.5), genes=small.genes, batch=small.batch)
    fits = [pyvalid.fit(group, progress=False) for group in (thinned, large)]
    print(*fits, sep="\n")
    compare_rules(*fits)


PARTS = {"grun": grun, "checked": checked, "droplet": droplet, "unequal": unequal}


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
