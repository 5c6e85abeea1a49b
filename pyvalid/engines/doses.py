"""From what the user has to perturbation models that can be fitted, and the second paper's way to fit them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pyvalid.data.counts import Counts
from pyvalid.data.options import ReadOptions
from pyvalid.data.read import read_counts
from pyvalid.engines.fitting import find_engine, prepare
from pyvalid.engines.settings import Settings
from pyvalid.models.perturbation import PAPER_RESPONSES
from pyvalid.models.perturbation.model import DoseOptions, Perturbation
from pyvalid.posterior.fit import Fit
from pyvalid.support.errors import InputError
from pyvalid.support.options import take
from pyvalid.support.progress import say

_PAPER_SETTINGS: dict[str, dict[str, Any]] = {
    "nuts": {"chains": 1, "warmup": 1000, "draws": 2000},
    "vi": {"guide": "mean-field", "init": "median", "restarts": 1, "steps": 2000, "chains": 1, "draws": 2000},
}


def prepare_doses(
    source: Any, responses: str | Sequence[str] | None, options: Mapping[str, Any]
) -> tuple[dict[str, Perturbation], Counts, Settings]:
    """Resolved models by name, filtered counts without spike-ins, and settings.

    Libraries are taken before genes are filtered, so a gene's result does not depend on the filter.
    """
    names = [responses] if isinstance(responses, str) else list(responses or PAPER_RESPONSES)
    if stray := sorted({"regression", "contamination"} & options.keys()):
        raise InputError(f"`{stray[0]}` is an option of BASiCS, not of the perturbation models.")
    chosen, reading = take(options, DoseOptions), take({**options, "no_spikes": True}, ReadOptions)
    models = [Perturbation(name, options["dose"], **chosen) for name in names]
    whole = read_counts(source, tell=lambda message: say(message, show=options.get("progress", True)), **reading)
    p, sizes = models[0].design(whole)
    rest = {name: value for name, value in options.items() if name not in chosen | reading}
    _, counts, settings = prepare(whole, models[0], rest)
    kept = whole.cells.get_indexer(counts.cells)
    if np.ptp(p[kept]) == 0:
        raise InputError(f"The cells that pass the filter all have the same {models[0].dose!r}. Lower its thresholds.")
    resolved = {model.response: replace(model, p=p[kept], sizes=sizes[kept]).resolve(counts) for model in models}
    return resolved, counts, settings


def fit_doses(model: Perturbation, counts: Counts, settings: Settings, engine: str, *, as_paper: bool) -> Fit:
    """Fit by ``nuts`` or ``vi``. With ``as_paper``, whatever the settings leave open is as the paper had it."""
    sample: Callable[..., Fit] = find_engine(engine)
    if as_paper:
        unset = {name: value for name, value in _PAPER_SETTINGS[engine].items() if getattr(settings, name) is None}
        sample, settings = partial(sample, plain=True) if engine == "nuts" else sample, replace(settings, **unset)
    return sample(model, counts, settings)
