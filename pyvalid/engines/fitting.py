"""``fit``: from what the user has to a posterior, by any engine."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any, Unpack

from pyvalid.data.counts import Counts
from pyvalid.data.options import DataOptions
from pyvalid.data.prepare import prepare_counts
from pyvalid.engines import ENGINES
from pyvalid.engines.settings import Engine, RunOptions, Settings
from pyvalid.models.basics.model import Basics, ModelOptions
from pyvalid.models.model import Model, with_defaults
from pyvalid.posterior.fit import Fit
from pyvalid.support.errors import InputError
from pyvalid.support.files import PathLike
from pyvalid.support.options import public, take
from pyvalid.support.progress import say


class FitOptions(DataOptions, ModelOptions, RunOptions):
    """The options of a function that reads counts and fits them."""


def find_engine(engine: PathLike | Engine) -> Engine:
    """The engine of that name, or in that R file. A function is returned as it is."""
    if callable(engine):
        return engine
    if (engine := str(engine)).lower().endswith(".r"):
        from pyvalid.engines.r.user_file import RFile

        return RFile.open(engine)
    if engine not in ENGINES:
        known = ", ".join(ENGINES)
        raise InputError(f"There is no engine called {engine!r}. The engines are: {known}, or the path of an .R file.")
    return import_module(ENGINES[engine]).sample


def prepare(
    source: Any, model: Model | None, options: Mapping[str, Any], columns: Sequence[str] = ()
) -> tuple[Model, Counts, Settings]:
    """Sort FitOptions into a model (not yet resolved), filtered counts and settings. Progress shows by default."""
    model_options = take(options, ModelOptions)
    if model is not None and model_options:
        raise InputError(f"Give either a model or the options {', '.join(model_options)}, not both.")
    settings = Settings(**take({"progress": True, **options}, RunOptions))
    tell = partial(say, show=settings.progress)
    counts = prepare_counts(source, tell=tell, columns=columns, **take(options, DataOptions))
    settings = replace(settings, stream=(zlib.crc32(counts.matrix.sum(axis=0).tobytes()),))
    return with_defaults(model or Basics.from_options(spikes=counts.has_spikes, **model_options)), counts, settings


@public(progress=True)
def fit(
    source: Any,
    *,
    engine: PathLike | Engine | None = None,
    model: Model | None = None,
    keep_columns: str | Sequence[str] = (),
    **options: Unpack[FitOptions],
) -> Fit:
    """Sample the posterior of a set of counts.

    Parameters
    ----------
    source
        A path, an AnnData, a DataFrame, Counts or a Simulation.
    engine
        The sampler's name, the path of an R file that defines ``sample_chain``, or a function from a model, counts and
        settings to a Fit. By default it is the model's own: ``"gibbs"`` for BASiCS, and ``"nuts"`` for a NumPyro model.
    model
        The model to fit, in place of the BASiCS model that the options describe.
    keep_columns
        Columns of the cell table to save with the fit, such as the cell type, beside those that it uses.

    Returns
    -------
    Fit
        The draws, with their diagnostics, the filtered counts and the model with its priors resolved.
    """
    engine = engine or (with_defaults(model) if model else Basics).default_engine
    sample = find_engine(engine)
    model, counts, settings = prepare(
        source, model, options, [keep_columns] if isinstance(keep_columns, str) else keep_columns
    )
    if engine == "vi":
        settings.require_no_chain_options()
    return sample(model.resolve(counts), counts, settings.suit(engine))
