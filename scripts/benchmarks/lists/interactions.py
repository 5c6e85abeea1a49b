"""Interactions in real cells, with 3-fold changes planted in one cell type or group, and others in both."""

from collections.abc import Callable

import anndata
import numpy as np
import pandas as pd

from .. import classes
from ..bench import Bench, Figures
from ..scoring import compared, score, totals
from ..studies import KANG, cells_of, path_of, read

type Layout = Callable[[anndata.AnnData, np.random.Generator], dict]
"""Each cell's ``condition`` and ``group``."""


def _two_types(bench: Bench) -> anndata.AnnData:
    data = read(path_of(bench, "kang_cd4"))
    return data[data.obs["cell_type"].isin([*KANG.values()])].copy()


def _stimulated_b_cells(bench: Bench) -> anndata.AnnData:
    data = read(path_of(bench, "kang_b_doublets"))
    return data[data.obs["multiplets"] == "singlet", np.asarray((data.X > 0).mean(axis=0)).ravel() > 0.05].copy()


def _of_types(unit: Callable[[pd.DataFrame], pd.Series]) -> Layout:
    return lambda data, rng: {"condition": classes.dealt(unit(data.obs), [*"AB"], rng), "group": data.obs["cell_type"]}


def _of_sexes(data: anndata.AnnData, rng: np.random.Generator) -> dict:
    return {"condition": classes.dealt(data.obs["donor"], [*"AB"], rng), "group": data.obs["sex"]}


def _of_responders(data: anndata.AnnData, rng: np.random.Generator) -> dict:
    """Interferon changes hundreds of genes, by more in some donors than in others. Two random groups do not differ."""
    condition = np.where(data.obs["condition"] == "ctrl", "A", "B")
    return {"condition": condition, "group": classes.dealt(data.obs["donor"], [*"xy"], rng)}


CASES: dict[str, tuple[Callable[[Bench], anndata.AnnData], Layout]] = {
    "types_unpaired": (_two_types, _of_types(lambda obs: obs["donor"])),
    "types_paired": (_two_types, _of_types(lambda obs: obs.index.to_series())),
    "sexes": (lambda bench: cells_of(bench, "onek1k_40", "cd4nc").data, _of_sexes),
    "responders": (_stimulated_b_cells, _of_responders),
}


def measure(bench: Bench) -> Figures:
    rows = []
    for case, (load, layout) in bench.cases(CASES).items():
        real = classes.some_genes(load(bench))
        planters = classes.planters_of(real)
        for seed in bench.seeds:
            rng, data = np.random.default_rng(seed), real.copy()
            data.obs = data.obs.assign(**layout(data, rng)).astype({"group": str})[["donor", "condition", "group"]]
            names, group = np.unique(data.obs["group"], return_inverse=True)
            # A gene responds in the first group, in the second or in both, and either rises or falls.
            pattern, sign = classes.patterns(data, 3, rng, group), rng.choice([-1, 1], data.n_vars)
            responds = ((pattern == group[:, None]) | (pattern == 2)) & (data.obs[["condition"]] == "B").to_numpy()
            log_fold = responds * sign * np.log(classes.FOLD)
            higher = np.char.add("higher in ", names.astype(str)[((pattern == 1) == (sign > 0)).astype(int)])
            truth = pd.Series(np.where(np.isin(pattern, [0, 1]), higher, "none"), data.var_names)
            of_means = compared(classes.with_means(data, log_fold, rng), interaction="group")
            of_noise = compared(classes.with_variability(data, planters, log_fold, rng), interaction="group")
            nothing = truth.map(lambda _: "none")
            for planted, result, test, known in [
                ("mean", of_means, "mean", truth),
                ("mean", of_means, "residual", nothing),
                ("variability", of_noise, "dispersion", truth),
                ("variability", of_noise, "residual", truth),
            ]:
                (outcomes,) = result.group().interactions.values()
                found = score(outcomes[test].table["call"], known)
                rows.append({"changed": planted, "test": test, "case": case} | found)
    yield totals(rows, "changed", "test", "case").sort_index()
    yield totals(rows, "changed", "test")
