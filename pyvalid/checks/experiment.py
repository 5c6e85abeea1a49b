"""The options that ``sbc`` and ``recovery`` share, and the design that they describe."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypedDict

import numpy as np

from pyvalid.checks.design import Design
from pyvalid.checks.repeats import RepeatOptions
from pyvalid.checks.user_functions import Simulator, find_simulator
from pyvalid.data.counts import Counts
from pyvalid.engines.settings import ChainOptions, Settings
from pyvalid.models import SIZES
from pyvalid.models.basics.model import ModelOptions
from pyvalid.models.model import Model, with_defaults
from pyvalid.models.simulation import blank_design, check_size, simulate, simulation_model
from pyvalid.posterior.excerpts import require_whole
from pyvalid.posterior.fit import Fit, load_fit
from pyvalid.support.errors import EngineError, InputError
from pyvalid.support.files import PathLike
from pyvalid.support.options import options_of, take


@options_of(simulate)
class SizeOptions(TypedDict, total=False):
    genes: int
    cells: int
    spikes: int
    batches: int


def prior_design(
    *,
    model: Model | None = None,
    like: Counts | Fit | PathLike | None = None,
    simulator: Simulator | Model | PathLike | None = None,
    drop_empty_cells: bool = False,
    **options: Any,
) -> Design:
    """Data sets from the prior. A prior that needs data takes them from ``like``, once and for all.

    Parameters
    ----------
    model
        The model to fit, in place of the BASiCS model that the options describe.
    like
        Counts whose genes and cells to use, or a fit whose size and expression range to imitate.
    simulator
        What makes the data, in place of the fitted model itself: another model, a function ``simulate(like, rng)``, or
        a ``.py`` or ``.R`` file that defines one. It gives the true blocks and the ``counts`` (gene, cell) by name.
    drop_empty_cells
        Whether to preprocess as Li et al. (2021) do, which biases theta.
    """
    model, like = _model_and_counts(model and with_defaults(model), like, options)
    check_size(*like.matrix.shape)
    model = model.resolve(like)
    if drop_empty_cells and any(isinstance(prior, list) for prior in model.describe().get("priors", {}).values()):
        raise InputError("`drop_empty_cells` cannot go with `like`, or with a prior for each gene or cell.")
    if simulator is None:
        return Design(model, like, drop_empty_cells)
    design = Design(model, like, simulator=find_simulator(simulator, like))
    try:
        given, again = (design.draw(np.random.default_rng(seed)).truth for seed in (0, 1))
    except EngineError as error:
        raise InputError(str(error)) from error
    if all(np.array_equal(given[name], again.get(name)) for name in given):
        raise InputError(
            "The simulator gave the same true values twice. It must draw them from the prior, with the `rng` that it "
            "is given, and must not set a seed of its own."
        )
    omitted = tuple(name for name in model.parameters if name not in given)
    return replace(design, drop_empty_cells=drop_empty_cells, omitted=omitted)


@options_of(prior_design)
class DesignOptions(SizeOptions, ModelOptions, total=False):
    model: Model | None
    like: Counts | Fit | PathLike | None
    simulator: Simulator | Model | PathLike | None
    drop_empty_cells: bool


class ExperimentOptions(DesignOptions, RepeatOptions):
    """The options of a check that fits simulated data."""


def _model_and_counts(
    model: Model | None, like: Counts | Fit | PathLike | None, options: Mapping[str, Any]
) -> tuple[Model, Counts]:
    sizes, chosen = take(options, SizeOptions), take(options, ModelOptions)
    if model is not None and chosen:
        raise InputError(f"Give either a model or the options {', '.join(chosen)}, not both.")
    if like is None:
        sizes = SIZES | ({} if model is None or model.needs_spikes else {"spikes": 0}) | sizes
        basics = simulation_model(spikes=sizes["spikes"] > 0, **chosen)
        rng = np.random.default_rng(Settings(**take(options, ChainOptions)).seed)
        return model or basics, blank_design(basics, rng, **sizes)
    if sizes:
        raise InputError(f"`like` sets the size of the data, so leave out `{next(iter(sizes))}`.")
    if isinstance(like, Counts):
        return model or simulation_model(spikes=like.has_spikes, **chosen), like
    if fixed := sorted(chosen.keys() - {"priors"}):
        raise InputError(f"`like` takes the model from the fit, so leave out `{fixed[0]}`.")
    fit = load_fit(like)
    require_whole(fit, "`like`")
    model = model or fit.model.imitating({name: fit.draws[name].values for name in fit.model.parameters})
    return model.with_priors(chosen["priors"]) if chosen.get("priors") else model, fit.counts
