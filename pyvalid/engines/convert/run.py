"""``convert``: draws made elsewhere as a Fit, and a Fit as a ``BASiCS_Chain``."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from pyvalid.data.formats.delimited import existing
from pyvalid.data.options import ReadOptions
from pyvalid.data.read import read_counts
from pyvalid.engines.convert import DRAWS
from pyvalid.engines.convert.foreign_draws import ForeignDraws
from pyvalid.engines.convert.from_arviz import draws_as_fit, fitted_counts
from pyvalid.engines.convert.from_r import chain_as_fit
from pyvalid.engines.convert.saved_chain import SavedChain
from pyvalid.engines.convert.to_r import write_chain
from pyvalid.models.model import Model
from pyvalid.posterior.excerpts import require_whole
from pyvalid.posterior.fit import Fit, load_fit
from pyvalid.support.errors import InputError
from pyvalid.support.files import PathLike, check_target, protecting
from pyvalid.support.options import public
from pyvalid.support.provenance import stamp

_R_FILES = (".rds", ".rda", ".rdata")


@public()
def convert(
    source: Any,
    out: PathLike | None = None,
    *,
    counts: Any = None,
    priors: Mapping[str, Any] | None = None,
    preset: str | None = None,
    contamination: float | None = None,
    object_name: str | None = None,
    names: Mapping[str, str] | None = None,
    like: Fit | PathLike | None = None,
    model: Model | None = None,
    draws: int | None = None,
    force: bool = False,
    **options: Unpack[ReadOptions],
) -> Fit:
    """Make a fit of a ``BASiCS_Chain`` or of any sampler's draws, or make a ``BASiCS_Chain`` of a fit.

    Parameters
    ----------
    source
        A chain in an ``.rds`` or ``.rda`` file; or an ArviZ file or object; or a dict of arrays, each
        (chain, draw, ...); or a fit, if ``out`` ends in ``.rds``.
    out
        The file to write, if any.
    counts
        The counts that the draws were fitted to: anything that ``read_counts`` takes. A chain needs none.
    priors, preset, contamination
        The sampler's priors, given as to ``fit``. Otherwise a chain has BASiCS's defaults, and other draws pyvalid's.
    object_name
        Which chain to read, from a file that holds several.
    names
        For ArviZ draws: the variable or formula that gives each block, such as ``{"mu": "exp(log_mu)"}``. The keys
        ``chain`` and ``draw`` name those axes.
    like
        For ArviZ draws: a fit of the same posterior, which supplies the counts and the model.
    model
        For ArviZ draws: their model, in place of the BASiCS model that the options describe.
    draws
        The most draws to write to an ``.rds``: 1,000 by default, and 0 for all.
    force
        Whether to replace ``out``.

    Returns
    -------
    Fit
        The fit that ``out`` holds.
    """
    prior_options = _given(priors=priors, preset=preset, contamination=contamination)
    for_arviz, reading = _given(names=names, like=like, model=model), _given(counts=counts, **options)
    if out is not None:
        with protecting([source, counts, like, *options.values()]):
            check_target(out, force=force)
    if out is not None and _ending(out) in _R_FILES:
        if _ending(out) != ".rds" or _ending(source) in _R_FILES:
            raise InputError("A fit is written for R as .rds, and a chain from R is written as a fit, such as FIT.nc.")
        unused = reading | prior_options | for_arviz | _given(object_name=object_name)
        _refuse(unused, "is only for reading draws. A fit holds its own counts and priors.")
        return write_chain(load_fit(source), out, draws=DRAWS if draws is None else draws, force=force)
    if isinstance(source, Fit):
        raise InputError("This is a fit already. To make a chain for R, `out` must end in .rds.")
    _refuse(_given(draws=draws), "is only for writing an .rds. Every draw is read.")
    if counts is None:
        _refuse(reading, "says how to read `counts`, which were not given.")

    if _ending(source) in _R_FILES:
        _refuse(for_arviz, "is only for draws from ArviZ, not for a BASiCS_Chain.")
        chain = SavedChain.read(existing(source), object_name)
        read = None if counts is None else read_counts(counts, need_molecules="phi" in chain.draws, **options)
        fit = chain_as_fit(chain, read, prior_options)
    else:
        _refuse(_given(object_name=object_name), "is only for a file from R.")
        foreign = ForeignDraws.read(source, names or {})
        if like is not None:
            _refuse(reading | prior_options | _given(model=model), "cannot go with `like`, which supplies it.")
            require_whole(like := load_fit(like), "`like`")
            fit = draws_as_fit(foreign, like.counts, like.model, {})
        elif counts is None:
            raise InputError("Say what the draws were fitted to: give `counts`, or a fit of the same data as `like`.")
        else:
            _refuse({} if model is None else prior_options, "cannot go with `model`, which has its own priors.")
            read = read_counts(counts, need_molecules="phi" in foreign, **options)
            fit = draws_as_fit(foreign, fitted_counts(foreign, read), model, prior_options)
    if out is not None:
        stamp(fit).save(out, force=force)
    return fit


def _ending(file: Any) -> str:
    return Path(file).suffix.lower() if isinstance(file, str | os.PathLike) else ""


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _refuse(options: Mapping[str, Any], reason: str) -> None:
    """An option that would be ignored is an error."""
    for name in options:
        raise InputError(f"`{name}` {reason}")
