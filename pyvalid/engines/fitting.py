"""``fit``: from what the user has to a posterior, by any engine."""

import zlib
from collections.abc import Mapping
from dataclasses import fields, replace
from importlib import import_module
from typing import Any

from pyvalid.data.counts import Counts
from pyvalid.engines import ENGINES
from pyvalid.engines.settings import Engine, Settings
from pyvalid.errors import InputError
from pyvalid.models.basics import Basics
from pyvalid.models.model import Model
from pyvalid.posterior.fit import Fit
from pyvalid.progress import say

MODEL_OPTIONS = ("regression", "contamination", "priors", "preset")
_RUN_OPTIONS = tuple(field.name for field in fields(Settings))


def find_engine(engine: str | Engine) -> Engine:
    """The engine of that name. A function is returned as it is."""
    if callable(engine):
        return engine
    if engine not in ENGINES:
        raise InputError(f"There is no engine called {engine!r}. The engines are: {', '.join(ENGINES)}.")
    return import_module(ENGINES[engine]).sample


def prepare(source: Any, model: Model | None, options: Mapping[str, Any]) -> tuple[Model, Counts, Settings]:
    """Sort the shared options into a model (not yet resolved), filtered counts and settings.

    Model options are those of ``Basics.from_options``, run options those of ``Settings``, and the rest go to
    ``prepare_counts``. Progress shows unless ``progress=False``.
    """
    from pyvalid.data.prepare import prepare_counts

    model_options = {name: options[name] for name in MODEL_OPTIONS if name in options}
    if model is not None and model_options:
        raise InputError(f"Give either a model or the options {', '.join(model_options)}, not both.")
    run_options: dict[str, Any] = {name: options[name] for name in _RUN_OPTIONS if name in options}
    settings = Settings(progress=run_options.pop("progress", True), **run_options)
    data_options = {name: value for name, value in options.items() if name not in MODEL_OPTIONS + _RUN_OPTIONS}
    counts = prepare_counts(source, tell=lambda message: say(message, show=settings.progress), **data_options)
    settings = replace(settings, stream=(zlib.crc32(counts.matrix.sum(axis=0).tobytes()),))
    return model or Basics.from_options(spikes=counts.has_spikes, **model_options), counts, settings


def fit(source: Any, *, engine: str | Engine = "gibbs", model: Model | None = None, **options: Any) -> Fit:
    """Sample the posterior of the counts in ``source``: a path, an AnnData, a DataFrame, Counts or a Simulation.

    The options are the command line's, with underscores: data (``batch``, ``where``, ``no_filter``, ...), model
    (``regression``, ``contamination``, ``priors``, ``preset``) and run (``chains``, ``draws``, ``seed``, ...).
    """
    sample = find_engine(engine)
    model, counts, settings = prepare(source, model, options)
    return sample(model.resolve(counts), counts, settings.suit(engine))
