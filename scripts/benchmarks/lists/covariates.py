"""Covariates of cells: a planted one, and the measured phase of the cell cycle beside a regression by statsmodels."""

import numpy as np
import pandas as pd

import pyvalid

from .. import planting
from ..bench import Bench, Figures
from ..peers import has_peer, run_peer
from ..scoring import QUIET, compared, score, totals
from ..studies import LARGE, cells_of, path_of, read

GENES, SDS = 100, (0.2, 0.8)
CYCLING = ["TOP2A", "CDK1", "UBE2C"]


def measure(bench: Bench) -> Figures:
    rows = []
    for name, kind in bench.cases(LARGE).items():
        cells = cells_of(bench, name, kind)
        for seed in bench.seeds:
            study, rng = planting.variability(bench, cells, seed), np.random.default_rng([seed, 1])
            # Some unchanged genes lose molecules in step with a state of the cell, which varies far more in B.
            genes = rng.permutation(np.flatnonzero(study.var["truth"] == "none"))[:GENES]
            counts, state = (
                study.X.toarray(),
                rng.normal(size=study.n_obs) * np.take(SDS, study.obs["condition"] == "B"),
            )
            kept = np.exp(np.outer(state, rng.choice([-1, 1], GENES) * rng.uniform(0.5, 1, GENES)) - 1).clip(max=1)
            counts[:, genes] = rng.binomial(counts[:, genes], kept)
            followed = study.copy()
            followed.X, followed.obs["state"] = counts, state
            runs = {"no state": (study, None), "state": (followed, None), "adjusted": (followed, "state")}
            for run, (data, adjust) in runs.items():
                calls = compared(data, adjust=adjust).group().outcomes["residual"].table["call"]
                row = {
                    "study": name,
                    "run": run,
                    "of the state's genes": calls.iloc[genes].str.startswith("higher").sum(),
                }
                rows.append(row | score(calls, study.var["truth"]))
    yield totals(rows, "study", "run")

    data = read(path_of(bench, "fucci_ipsc")).copy()
    data.obs["cosine"], data.obs["sine"] = np.cos(data.obs["phase"]), np.sin(data.obs["phase"])
    genes, deltas = data.var_names[pd.Index(data.var["symbol"]).get_indexer(CYCLING)], {}
    for label, terms in {"plain": [], "adjusted": ["cosine", "sine"]}.items():
        found = pyvalid.variable(
            data, subject="donor", size_factors="molecules", adjust=" + ".join(terms) or None, **QUIET
        )
        deltas[f"variable, {label}"] = found.genes.loc[genes, "delta"].to_numpy()
        if has_peer(bench, "statsmodels"):
            deltas[f"statsmodels, {label}"] = run_peer(bench, "regression", data, genes=[*genes], terms=terms)[0][
                "deltas"
            ]
    yield pd.DataFrame(deltas, pd.Index(CYCLING, name="delta"))
