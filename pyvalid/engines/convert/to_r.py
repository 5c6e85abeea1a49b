"""A Fit as a ``BASiCS_Chain``."""

import gzip
import io
import json
import zlib
from dataclasses import asdict, replace
from itertools import permutations
from pathlib import Path

import numpy as np

import bridge
from pyvalid.data.counts import Counts
from pyvalid.engines.r.chains import using_r
from pyvalid.models.basics.model import Basics
from pyvalid.posterior.fit import Fit
from pyvalid.support.errors import InputError
from pyvalid.support.files import PathLike, writing


def write_chain(fit: Fit, path: PathLike, *, draws: int, force: bool) -> Fit:
    """Write the chains end to end, thinned evenly to at most ``draws``, and give the Fit of the draws written."""
    model, counts = fit.model, fit.counts
    if not isinstance(model, Basics):
        raise InputError("Only a fit of the BASiCS model can become a BASiCS_Chain.")
    if draws < 4 and draws != 0:
        raise InputError(f"`draws` must be at least 4, or 0 to keep them all, not {draws}.")
    fit = _thinned(fit, draws)
    description = {
        "model": model.describe(),
        "run": asdict(fit.run),
        "chains": fit.draws.sizes["chain"],
        "genes": counts.genes.tolist(),
        "cells": counts.cells.tolist(),
        "batches": counts.batches.tolist(),
        "spike_ins": counts.molecules.index.tolist(),
    }
    with using_r(), writing(path, force=force) as draft:
        bridge.call(
            "write_chain",
            path=str(draft.absolute()),
            draws={name: np.concatenate(fit.flat(name)) for name in model.parameters},
            genes=counts.genes.tolist(),
            cells=counts.cells.tolist(),
            batch=_batch_labels(counts)[counts.batch_codes],
            locations=model.priors.locations if model.regression else None,
            description=json.dumps(description),
        )
        if not _is_whole(draft):
            raise InputError(f"Cannot write {path}: R could not write all of it. The disk may be full.")
    return fit


def _is_whole(path: Path) -> bool:
    """Reading a gzip file to its end checks its length and its checksum."""
    try:
        with gzip.open(path) as file:
            return file.seek(0, io.SEEK_END) > 0
    except (OSError, EOFError, zlib.error):
        return False


def _thinned(fit: Fit, most: int) -> Fit:
    chains, total = fit.draws.sizes["chain"], fit.draws.sizes["chain"] * fit.draws.sizes["draw"]
    if not 0 < most < total:
        return fit
    rows = np.divmod(np.arange(most) * total // most, fit.draws.sizes["draw"])
    shape = (chains if most % chains == 0 and most >= 4 * chains else 1, -1)
    blocks = {name: fit.draws[name].values[rows] for name in fit.model.parameters}
    blocks = {name: block.reshape(*shape, *block.shape[1:]) for name, block in blocks.items()}
    note = f"These are {most:,} of the fit's {total:,} draws, evenly spaced; convert --draws 0 keeps them all."
    run = replace(fit.run, thin=None, notes=(*fit.run.notes, note))
    return Fit.from_arrays(blocks, fit.model, fit.counts, run, min_ess=fit.convergence.min_ess)


def _batch_labels(counts: Counts) -> np.ndarray:
    """BASiCS finds a batch's cells by using its label as a regular expression, so "1" would also match "10"."""
    labels = counts.batches.tolist()
    if all(label.replace("_", "").isalnum() for label in labels) and not any(
        one.startswith(other) for one, other in permutations(labels, 2)
    ):
        return np.array(labels)
    return np.array([str(number + 1).zfill(len(str(len(labels)))) for number in range(len(labels))])
