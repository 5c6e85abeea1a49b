"""The posterior under other priors by fitting again, which any model and any engine can do."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pyvalid.checks.repeats import Fitter
from pyvalid.checks.sensitivity.posteriors import Posterior, reduce_fit
from pyvalid.data.counts import Counts
from pyvalid.engines import CHAINS
from pyvalid.models.model import Model
from pyvalid.replicates.job import Failure
from pyvalid.replicates.runner import Placement, Replicates, check_count, replicate
from pyvalid.support.checkpoint import Record
from pyvalid.support.threads import workers


def refitted(
    models: Mapping[str, Model], counts: Counts, replicates: int, fitter: Fitter, placement: Placement
) -> tuple[dict[str, Posterior | Failure], Replicates]:
    """Each model's posterior, or why none of its fits ran; and the runs themselves."""
    count = replicates * len(models)
    check_count(count, "`replicates` times the number of priors")
    identity = {
        "check": "sensitivity",
        **fitter.identity(),
        "counts": counts.digest(),
        "models": {str(position): each.describe() for position, each in enumerate(models.values())},
    }
    local = placement.scheduler is None
    if fitter.engine in ("gibbs", "nuts") and count <= (fitter.settings.chains or CHAINS) and local:
        # Side by side, one fit's chains use as many cores as so few fits would, and no new process has to compile.
        fitter = replace(fitter, settings=replace(fitter.settings, jobs=workers(placement.jobs)))
        placement = replace(placement, jobs=1)
    task, seed = partial(_refit, fitter, list(models.values()), counts), fitter.settings.seed
    runs = replicate(task, count, seed=seed, identity=identity, label="sensitivity", placement=placement)
    found: dict[str, Posterior | Failure] = {}
    for position, key in enumerate(models):
        records = [record for index, record in runs.records.items() if index % len(models) == position]
        found[key] = Posterior.of(records) if records else runs.failures[position]
    return found, runs


def _refit(fitter: Fitter, models: Sequence[Model], counts: Counts, index: int, rng: np.random.Generator) -> Record:
    return reduce_fit(fitter.fit(models[index % len(models)], counts, rng))
