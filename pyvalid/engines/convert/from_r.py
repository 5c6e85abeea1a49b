"""A saved ``BASiCS_Chain`` as a Fit. The chain holds neither its counts nor its priors."""

import json
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import bridge
from pyvalid.data.counts import Counts
from pyvalid.data.delimited import existing
from pyvalid.data.formats.r_values import RValue
from pyvalid.data.read import read_counts
from pyvalid.engines.r.chains import data_in_r, using_r
from pyvalid.models.basics.model import Basics
from pyvalid.posterior.fit import Fit, Run
from pyvalid.support.errors import InputError, some
from pyvalid.support.files import PathLike

_DEFAULT_MU_MU = """function(counts, batch, spikes, s2_mu)
    default_mu_mu(as_experiment(counts, batch, spikes), s2_mu, !is.null(spikes))"""
_SAME_COUNTS = "Give the counts that the chain was fitted to."


def read_chain(
    path: PathLike,
    *,
    counts: Any,
    priors: Mapping[str, Any] | None = None,
    preset: str | None = None,
    contamination: float | None = None,
    **read_options: Any,
) -> Fit:
    """``counts`` may hold more genes and cells than the chain, in any order. The chain's labels give the batches."""
    chain = _load(existing(path))
    draws, saved = chain["draws"], json.loads(chain["description"][0]) if chain["description"] else None
    if saved and saved["genes"] != chain["genes"]:
        saved = None  # it was edited in R after pyvalid wrote it
    spikes = "phi" in draws
    counts = read_counts(counts, need_molecules=spikes, **read_options)
    counts = _matching(counts, chain, saved)
    if spikes and not counts.has_spikes:
        raise InputError("The chain has phi, so it was fitted with spike-ins, but the counts have none.")

    model: Basics
    if saved and not (priors or preset or contamination is not None):
        model, run = Basics.from_description(saved["model"]), Run(**saved["run"])
    else:
        model = Basics.from_options(
            spikes=spikes, regression="beta" in draws, contamination=contamination or 0, priors=priors, preset=preset
        )
        model, run = _assume(model, counts, draws, priors or {}, preset)
    run = replace(run, notes=(*run.notes, *_misfits(model, counts, draws)))

    length = len(draws["mu"])
    chains = saved["chains"] if saved and length % saved["chains"] == 0 and length >= 4 * saved["chains"] else 1
    sizes = {dim: len(labels) for dim, labels in counts.coords.items()} | {"coefficient": model.priors.k}
    blocks = {}
    for name, parameter in model.parameters.items():
        shape = [sizes[dim] for dim in parameter.dims]
        if name not in draws or draws[name].size != length * np.prod(shape):
            raise InputError(f"{path} is not a whole chain of this model ({model}): {name} is missing or misshapen.")
        blocks[name] = draws[name].reshape(chains, -1, *shape)
    return Fit.from_arrays(blocks, model, counts, run)


def _load(path: Path) -> dict[str, Any]:
    try:
        with warnings.catch_warnings(action="ignore"):
            chain = RValue.read(path)
    except Exception as error:  # rdata has no error type of its own.
        raise InputError(f"Cannot read {path} as an R data file ({error!r}).") from error
    if chain.classes != ["BASiCS_Chain"]:
        raise InputError(f"{path} is not a BASiCS_Chain saved by saveRDS().")
    parameters = chain.at("parameters")
    draws = {name: values for name, block in parameters.items() if (values := block.numbers()) is not None}
    genes, cells, batches = (_column_names(parameters.at(name)) for name in ("mu", "s", "theta"))
    if not (cells and batches and len(draws.get("mu", ())) >= 4):
        raise InputError(f"{path} lacks 4 draws of mu, or the labels that BASiCS_MCMC gives to the cells and batches.")
    return {
        "draws": draws,
        "genes": genes,
        "cells": cells,
        "batches": batches,
        "description": chain.at("pyvalid").text(),
    }


def _column_names(matrix: RValue) -> list[str | None]:
    return [name for _, names in matrix.at("dimnames").items()[1:] for name in names.text()]


def _matching(counts: Counts, chain: Mapping[str, Any], saved: Mapping[str, Any] | None) -> Counts:
    """The chain's genes and cells, in its order. BASiCS labels each cell ``<name>_Batch<batch>``."""
    endings = [f"_{label}" for label in chain["batches"]]
    found = [max(filter(label.endswith, endings), key=len, default="") for label in chain["cells"]]
    if list(dict.fromkeys(found)) != endings:
        raise InputError(f"The chain's cells ({some(chain['cells'])}) do not end in its batches ({some(endings)}).")
    cells = [label.removesuffix(ending) for label, ending in zip(chain["cells"], found, strict=True)]
    genes = chain["genes"] or [f"Gene{number + 1}" for number in range(chain["draws"]["mu"].shape[1])]
    counts = counts.select(genes=_positions("gene", genes, counts.genes), cells=_positions("cell", cells, counts.cells))

    codes = pd.Index(endings).get_indexer(found)
    if not np.array_equal(codes, counts.batch_codes):
        if len(counts.batches) > 1:
            raise InputError(
                "The counts' batches are not the chain's. Leave out `batch`: the chain's labels give them."
            )
        labels = saved["batches"] if saved else [ending.removeprefix("_Batch") for ending in endings]
        counts = replace(counts, batch=np.array(labels)[codes])
    if "phi" not in chain["draws"]:
        return counts.without_spikes()
    if saved and counts.has_spikes:
        return counts.select(spikes=_positions("spike-in", saved["spike_ins"], counts.molecules.index))
    return counts.select(spikes=counts.spike_counts.any(axis=1))  # BASiCS refuses the others, so they were not used


def _positions(kind: str, wanted: list[str], names: pd.Index) -> NDArray[np.intp]:
    if (repeated := pd.Index(wanted).duplicated()).any():
        raise InputError(f"The chain repeats {kind} names ({some(np.array(wanted)[repeated])}). Make them unique in R.")
    positions = names.get_indexer(wanted)
    if (missing := positions < 0).any():
        if wanted == [f"{kind.title()}{number + 1}" for number in range(len(names))]:
            return np.arange(len(names))  # R had no names, and numbered them
        raise InputError(
            f"The counts lack {missing.sum():,} of the chain's {len(wanted):,} {kind}s: "
            f"{some(np.array(wanted)[missing])}. {_SAME_COUNTS}"
        )
    return positions


def _assume(
    model: Basics, counts: Counts, draws: Mapping[str, NDArray], priors: Mapping[str, Any], preset: str | None
) -> tuple[Basics, Run]:
    """Read from the chain what it shows of its priors, and take BASiCS's defaults for the rest."""
    found: dict[str, Any] = {}
    notes = []
    log_mu, seen = np.log(draws["mu"]).mean(axis=0), counts.matrix.sum(axis=1) > 0
    if model.regression:
        locations = draws.get("RBFLocations", log_mu).ravel()
        found |= {"k": draws["beta"].shape[1], "c_min": locations.min(), "c_max": locations.max()}
        if "RBFLocations" in draws and not np.allclose(np.diff(locations), locations[1] - locations[0]):
            notes.append("The chain's basis locations are unevenly spaced, so its beta cannot be compared.")
    if not model.spikes:
        found["constraint"] = log_mu[seen].mean()
        model = replace(model, unpinned=tuple(np.flatnonzero(~seen).tolist()))
    if model.priors.mu_mu is None:
        with using_r():
            data = data_in_r(counts, spikes=model.spikes)
            found["mu_mu"] = bridge.call(_DEFAULT_MU_MU, **data, s2_mu=model.priors.s2_mu)
        if not np.isfinite(found["mu_mu"]).all():
            raise InputError("BASiCS's empirical-Bayes prior is undefined for these counts. Set mu_mu in `priors`.")
        notes.append("If the run was given PriorParam = BASiCS_PriorParam(Data), convert it with --prior mu_mu=0.")
    found = {name: value for name, value in found.items() if name not in priors}
    model = replace(model, priors=model.priors.updated(found)).resolve(counts)
    given = [*priors, *([f"the preset {preset}"] if preset else [])]
    assumed = "A BASiCS_Chain does not store its priors, so BASiCS's defaults are assumed"
    notes.insert(0, f"{assumed}{' apart from ' + ', '.join(given) if given else ''}; --prior overrides them.")
    details = {"converted": True, "estimated_by_basics": sorted(found.keys() - {"k"})}
    return model, Run(
        engine="basics", seed=None, warmup=None, thin=None, seconds=None, notes=(*notes,), details=details
    )


def _misfits(model: Basics, counts: Counts, draws: Mapping[str, NDArray]) -> list[str]:
    """Names can match while the numbers do not: another layer, or other spike-in amounts."""
    mu, nu = (np.median(draws[name], axis=0) for name in ("mu", "nu"))
    kappa = np.median(draws["nu"] * draws["phi"], axis=0) if model.spikes else nu
    ratios = {"genes": counts.matrix.sum() / (mu.sum() * kappa.sum())}
    if model.spikes:
        ratios["spike-ins"] = counts.spike_counts.sum() / (counts.molecules.sum() * nu.sum())
    return [
        f"The {what} have {ratio:.2g} times the total count that the chain predicts. {_SAME_COUNTS}"
        for what, ratio in ratios.items()
        if ratio < 0.5 or ratio > 2
    ]
