"""From what the user has to perturbation models that can be fitted, and the second paper's way to fit them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pyvalid.data.counts import Counts
from pyvalid.data.prepare import READ_OPTIONS
from pyvalid.data.read import read_counts
from pyvalid.engines.fitting import find_engine, prepare
from pyvalid.engines.settings import Settings
from pyvalid.models.perturbation.model import Perturbation
from pyvalid.models.perturbation.responses import PAPER_RESPONSES
from pyvalid.posterior.fit import Fit
from pyvalid.support.errors import InputError
from pyvalid.support.progress import say

_MODEL_OPTIONS = ("dose", "library", "dose_scale", "preset", "priors")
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
        raise InputError(f"--{stray[0]} is an option of BASiCS, not of the perturbation models.")
    chosen = {name: options[name] for name in _MODEL_OPTIONS if name in options}
    models = [Perturbation(name, **chosen) for name in names]
    reading = {name: options[name] for name in READ_OPTIONS if name in options}
    reading["no_spikes"] = True
    whole = read_counts(source, tell=lambda message: say(message, show=options.get("progress", True)), **reading)
    p, sizes = models[0].design(whole)
    rest = {name: value for name, value in options.items() if name not in (*_MODEL_OPTIONS, *READ_OPTIONS)}
    _, counts, settings = prepare(whole, models[0], rest)
    kept = whole.cells.get_indexer(counts.cells)
    if np.ptp(p[kept]) == 0:
        raise InputError(f"The cells that pass the filter all have the same {models[0].dose!r}. Lower its thresholds.")
    resolved = {model.response: replace(model, p=p[kept], sizes=sizes[kept]).resolve(counts) for model in models}
    return resolved, counts, settings


def fit_doses(model: Perturbation, counts: Counts, settings: Settings, engine: str, *, as_paper: bool) -> Fit:
    """Fit by ``nuts`` or ``vi``. With ``as_paper``, whatever the settings leave open is as the paper had it."""
    if not as_paper:
        return find_engine(engine)(model, counts, settings)
    from pyvalid.engines.nuts_genes import sample_plainly

    unset = {name: value for name, value in _PAPER_SETTINGS[engine].items() if getattr(settings, name) is None}
    return (sample_plainly if engine == "nuts" else find_engine(engine))(model, counts, replace(settings, **unset))
