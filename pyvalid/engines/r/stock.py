"""Engine ``basics``: the R package's own ``BASiCS_MCMC``, unmodified, given the resolved priors."""

import numpy as np

from pyvalid.data.counts import Counts
from pyvalid.engines.r.chains import basics_model, run_chains
from pyvalid.engines.r.timing import time_chains
from pyvalid.engines.settings import Settings
from pyvalid.models.basics.model import Basics
from pyvalid.models.model import Model
from pyvalid.posterior.fit import Fit
from pyvalid.support.errors import InputError, some

_USE_PATCHED = 'use `engine="basics-patched"`'


def sample(model: Model, counts: Counts, settings: Settings) -> Fit:
    """Run BASiCS. ``warmup`` is its ``Burn`` and ``thin`` its ``Thin``; by default, 2 chains of 20,000 iterations."""
    model = accepted(model, counts)
    return run_chains(model, counts, settings, notes=known_departures(model, counts))


def estimate_seconds(model: Model, counts: Counts, settings: Settings) -> float:
    """How long ``sample`` will take if it is called next. Finding out takes R's start-up and a second or two."""
    return time_chains(accepted(model, counts), counts, settings, patched=False)


def accepted(model: Model, counts: Counts) -> Basics:
    """The model, if stock BASiCS can fit it to these counts. Otherwise an InputError that says why not."""
    model = basics_model(model, "basics")
    if model.contamination > 0:
        raise InputError(f"Stock BASiCS has no mixture prior. For a contamination above 0, {_USE_PATCHED}.")
    require_filled_cells(model, counts)
    if len(counts.genes) < 3:
        raise InputError(f"BASiCS needs at least 3 genes, but there are {len(counts.genes)}. Use another engine.")
    differs = model.pinned(len(counts.genes)) != (counts.matrix.sum(axis=1) > 0)
    if not model.spikes and differs.any():
        raise InputError(
            "BASiCS's constraint covers exactly the genes with counts, and this model's does not: see "
            f"{some(counts.genes[differs])}. Filter them out, or {_USE_PATCHED}."
        )
    return model


def require_filled_cells(model: Basics, counts: Counts) -> None:
    """Refuse the cells that ``BASiCS_MCMC`` does."""
    totals = {"gene": counts.matrix.sum(axis=0)}
    if model.spikes:
        totals["spike-in"] = counts.spike_counts.sum(axis=0)
    for kind, total in totals.items():
        if not total.all():
            raise InputError(
                f"BASiCS refuses cells with no {kind} counts: {some(counts.cells[total == 0])}. "
                f"Filter them out, or {_USE_PATCHED}, which accepts them."
            )


def known_departures(model: Basics, counts: Counts) -> list[str]:
    """What a reader of stock BASiCS's draws of this variant must know. docs/methods/differences.md has evidence."""
    notes = []
    if model.regression:
        notes.append(
            "BASiCS's regression sampler stops refreshing its design matrix after the warm-up, so its delta, epsilon "
            "and mu depart from the stated posterior, by an amount that depends on the seed."
        )
        if (rare := np.diff(counts.matrix.indptr) < 2).any():
            notes.append(
                f"BASiCS gives no delta or epsilon for genes seen in fewer than 2 cells: {some(counts.genes[rare])}."
            )
    if not model.spikes:
        notes.append(
            "Without spike-ins BASiCS leaves out the likelihood of its reference gene, so mu is too uncertain for the "
            "fifth of the genes that are nearest the mean."
        )
    return notes
