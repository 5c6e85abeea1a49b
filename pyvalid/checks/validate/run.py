"""``validate``: fit, audit, cross-check and check one data set, for one report."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict, Unpack, cast

from pyvalid.analysis.compare.run import CompareOptions, compare
from pyvalid.checks.audit.run import audit
from pyvalid.checks.lists.result import ListValidation
from pyvalid.checks.lists.run import validate_lists
from pyvalid.checks.ppc.run import ppc
from pyvalid.checks.sensitivity.run import sensitivity
from pyvalid.checks.validate import R_CELLS, R_GENES, comparisons
from pyvalid.checks.validate.result import Validation
from pyvalid.checks.verdicts import BlockCheck
from pyvalid.checks.vi.run import vi_check
from pyvalid.engines.background import Start, background
from pyvalid.engines.fitting import FitOptions, find_engine, prepare
from pyvalid.engines.settings import Engine, Settings
from pyvalid.models.basics.model import Basics
from pyvalid.posterior.fit import Fit
from pyvalid.study.fit import is_study
from pyvalid.support.errors import EngineError, InputError
from pyvalid.support.files import PathLike
from pyvalid.support.options import options_of, public
from pyvalid.support.progress import say
from pyvalid.support.tidying import tidy

_LEAST_ITERATIONS = 100


@options_of(compare)
class _TestOptions(TypedDict, total=False):
    change_prior: str
    relabellings: int | None


class _ListOptions(CompareOptions, _TestOptions):
    pass


class ValidateOptions(_ListOptions, FitOptions):  # type: ignore[misc]
    """Those of a study and those of a BASiCS fit."""


@public(progress=True)
def validate(
    source: Any = None,
    *,
    engine: str | Engine | None = None,
    r_genes: int = R_GENES,
    r_cells: int = R_CELLS,
    r_iterations: int | None = None,
    checks: bool = True,
    **options: Unpack[ValidateOptions],
) -> Validation | ListValidation:
    """Can a study's lists of genes be trusted, or can a fit of BASiCS?

    With a ``condition`` and a ``subject``, or with a StudyFit, it takes the options of ``compare`` and judges those
    very lists: against NUTS, real BASiCS and the counts, under other priors and labellings, and with planted changes.

    Otherwise it fits BASiCS, audits the fit's draws, compares it with NUTS and real BASiCS, and checks it.
    If it is interrupted once the fit is finished, the KeyboardInterrupt has the fit as its attribute ``fit``.

    Parameters
    ----------
    source
        Counts, as for ``fit``, or a StudyFit or its file. Without any, a built-in simulated example is used.
    engine
        The sampler whose fit is judged: by default, gibbs.
    r_genes, r_cells
        The comparisons use a random sample of at most this many genes and cells. 0 means all of them.
    r_iterations
        The length of each BASiCS chain. By default it is chosen from the size of that sample.
    checks
        Whether to run the predictive, prior and VI checks.
    guide, init, restarts, steps
        The VI fit that the VI check judges, as in ``fit``.
    checkpoint
        A folder in which a long fit saves its work, and in which the finished fit waits until the rest is done.

    Returns
    -------
    ListValidation or Validation
        The comparison or the fit, and an answer to each question of the report.
    """
    given = {name: value for name, value in options.items() if value is not None}
    if is_study(source) or "condition" in given or "subject" in given:
        own = {"engine": engine is not None, "r_genes": r_genes != R_GENES, "r_cells": r_cells != R_CELLS}
        own |= {"r_iterations": r_iterations is not None, "checks": not checks}
        own |= {name: name not in _ListOptions.__annotations__ and name != "seed" for name in given}
        if name := next(filter(own.get, own), None):
            raise InputError(f"`{name}` is for a fit of BASiCS, but this validates a study's lists. Leave it out.")
        if source is None:
            raise InputError("Give the counts of the study.")
        return validate_lists(source, given)
    if name := next((name for name in given if name not in FitOptions.__annotations__), None):
        raise InputError(f"`{name}` is for a study's lists, so give its `condition` and `subject` too.")
    if min(r_genes, r_cells) < 0 or (r_iterations is not None and r_iterations < _LEAST_ITERATIONS):
        raise InputError(f"`r_genes` and `r_cells` must be 0 or more, and `r_iterations` at least {_LEAST_ITERATIONS}.")
    engine = engine or Basics.default_engine
    sample, example = find_engine(engine), comparisons.recorded_example() if source is None else None
    if example is None:
        model, counts, settings = prepare(source, None, options)
    else:  # advice on the quality of the data would only puzzle here
        defaults = {"no_filter": True, "preset": "paper", "regression": False}
        model, counts, settings = prepare(example.counts, None, defaults | options | {"progress": False})
        settings = replace(settings, progress=options["progress"])
    if not checks:
        settings.suit(engine)
    part = comparisons.Part.choose(cast(Basics, model), counts, genes=r_genes, cells=r_cells, seed=settings.seed)

    # Options may have made the example another problem than the one that was recorded.
    same = example and not example.counts.difference(part.counts) and example.model.describe() == part.model.describe()
    # The sample's fits by nuts and vi are mostly compiling, on one core, so they run meanwhile if cores are free.
    beside = engine == "gibbs" and settings.jobs is None and settings.workers > 1
    beside &= math.prod(part.counts.matrix.shape) <= R_GENES * R_CELLS
    quiet = replace(settings, progress=settings.progress and not beside)
    with background() if beside else nullcontext(lambda work: work) as start:
        early = start(lambda: comparisons.second_opinion(part, "gibbs", quiet)) if beside else None
        fit = sample(model.resolve(counts), counts, settings)
        say(str(fit.convergence), show=settings.progress)
        with _keeping(fit, settings.checkpoint):
            ours = fit if part.counts is counts else sample(part.model, part.counts, settings)
            runs = _checks(fit, ours, settings, quiet, start) if checks else {}
            audited = audit(fit)
            say(audited.headline, show=settings.progress)
            checked = {name: _attempt(run) for name, run in runs.items()}
            second = early() if early else comparisons.second_opinion(part, ours.run.engine, settings)
            compared = comparisons.compare(ours, second, sample, settings, r_iterations, example if same else None)
            return Validation(fit, audited, compared, checked, example is not None)


@contextmanager
def _keeping(fit: Fit, folder: PathLike | None) -> Iterator[None]:
    """Keep a finished fit safe from whatever ends the block early: in ``folder``, and on a KeyboardInterrupt."""
    path = None if folder is None else fit.save(Path(folder) / "fit.nc", force=True)
    try:
        yield
    except BaseException as ending:
        if path is not None:
            ending.add_note(f"The finished fit is kept in {path}.")
        if isinstance(ending, KeyboardInterrupt):
            ending.fit = fit  # type: ignore[attr-defined]
        raise

    def discard() -> None:
        if path is not None:
            path.unlink(missing_ok=True)
            with suppress(OSError):
                path.parent.rmdir()

    tidy(discard)


def _checks(
    fit: Fit, part: Fit, settings: Settings, of_vi: Settings, start: Start
) -> dict[str, Callable[[], BlockCheck]]:
    """The function that gives each check's result. VI is fitted to the comparisons' sample, by way of ``start``."""
    shared: dict[str, Any] = {"seed": settings.seed, "jobs": settings.jobs, "progress": settings.progress}
    guided = {name: getattr(of_vi, name) for name in (*shared, "guide", "init", "restarts", "steps")}
    return {
        "ppc": lambda: ppc(fit, **shared),
        "sensitivity": lambda: sensitivity(fit, **shared),
        "vi": start(lambda: vi_check(part, **guided)),
    }


def _attempt(check: Callable[[], BlockCheck]) -> BlockCheck | str:
    """Its result, or why it could not be made. The rest is still worth its report."""
    try:
        return check()
    except (InputError, EngineError) as error:
        return str(error)
