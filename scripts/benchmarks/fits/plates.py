"""Calls in the plates of Grün et al., under our rules and BASiCS's, and the estimates beside smFISH."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import pyvalid
from pyvalid import Fit
from pyvalid.analysis.draws import medians

from ..bench import Bench, Figures
from ._shared import TOKEN_RUN


def compare_rules(first: Fit, second: Fit) -> Figures:
    rules: dict[str, dict[str, Any]] = {"default": {}, "BASiCS's": {"change_prior": "basics", "offset": "basics"}}
    for name, options in rules.items():
        result = pyvalid.differential(first, second, **options)
        yield f"{name}: offset {result.offset:.3f}, calls {result.tests['called'].to_dict()}, noise {result.noise}"
    yield f"BASiCS's offset rests on {result.offset_genes} of {len(result.genes)} genes."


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


def compare_smfish(folder: Path, fits: dict[str, Fit]) -> Figures:
    estimates = {
        condition: pd.DataFrame({name: medians(fit, name) for name in ("mu", "delta")}, index=fit.counts.genes)
        for condition, fit in fits.items()
    }
    fish = smfish(folder)
    yield f"Not among the fitted genes: {list(fish.index.levels[0].difference(fits['2i'].counts.genes))}"
    both = fish.add_suffix("_fish").join(pd.concat(estimates, names=["condition"]).swaplevel(), how="inner")
    yield both
    for name in ("mu", "delta"):
        logs = np.log(both[[name, f"{name}_fish"]])
        ratio = np.exp(np.median(logs[name] - logs[f"{name}_fish"]))
        yield f"{name}: correlation of logs {logs.corr().iloc[0, 1]:.2f}, median ratio to smFISH {ratio:.2f}"
    change = np.log2(both.xs("2i", level="condition") / both.xs("serum", level="condition"))[["mu_fish", "mu"]]
    calls = pyvalid.differential(*fits.values()).genes
    yield f"log2 (2i / serum) before the offset: correlation {change.corr().iloc[0, 1]:.2f}"
    yield change.join(calls[["mean_log2_fold_change", "mean_call", "residual_call"]])


def measure(bench: Bench) -> Figures:
    folder = bench.data / "grun2014"
    options: dict[str, Any] = {"spike_ins": folder / "spike_molecules.csv", "cell_table": folder / "cells.csv"}
    options |= {"batch": "batch", "progress": False, **bench.size({}, TOKEN_RUN)}
    fits = {
        name: pyvalid.fit(folder / "counts.csv.gz", where={"condition": name}, **options) for name in ("2i", "serum")
    }
    yield from map(str, fits.values())
    for rule in ("counts", "basics"):
        found = pyvalid.variable(fits["2i"], rule=rule)
        yield f"--rule {rule}: {found} {found.shares['overall'].mean().round(3).to_dict()}"  # type: ignore[union-attr]
    yield from compare_rules(*fits.values())
    yield from compare_smfish(folder / "smfish", fits)
