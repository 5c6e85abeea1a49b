"""``validate``: fit, cross-check and check one data set, for one report."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pyvalid.checks.ppc.run import ppc
from pyvalid.checks.sensitivity.run import sensitivity
from pyvalid.checks.validate import comparisons
from pyvalid.checks.validate.result import Validation
from pyvalid.checks.verdicts import BlockCheck
from pyvalid.checks.vi.run import vi_check
from pyvalid.engines.fitting import find_engine, prepare
from pyvalid.engines.settings import Engine, Settings
from pyvalid.models.basics.model import Basics
from pyvalid.posterior.fit import Fit
from pyvalid.support.errors import EngineError, InputError
from pyvalid.support.progress import say

_LEAST_ITERATIONS = 100


def validate(
    source: Any = None,
    *,
    engine: str | Engine = "gibbs",
    r_genes: int = comparisons.GENES,
    r_cells: int = comparisons.CELLS,
    r_iterations: int | None = None,
    checks: bool = True,
    **options: Any,
) -> Validation:
    """Fit the counts in ``source`` (or a built-in example), compare the fit with NUTS and real BASiCS, and check it.

    The comparisons use a random sample of at most ``r_genes`` genes and ``r_cells`` cells; 0 means all of them.
    ``checks=False`` leaves out the predictive, prior and VI checks. The other options are those of ``fit``.
    """
    if min(r_genes, r_cells) < 0 or (r_iterations is not None and r_iterations < _LEAST_ITERATIONS):
        raise InputError(f"--r-genes and --r-cells must be 0 or more, and --r-iterations at least {_LEAST_ITERATIONS}.")
    sample, example = find_engine(engine), comparisons.recorded_example() if source is None else None
    if example is None:
        model, counts, settings = prepare(source, None, options)
    else:  # advice on the quality of the data would only puzzle here
        defaults = {"no_filter": True, "preset": "paper", "regression": False}
        model, counts, settings = prepare(example.counts, None, defaults | options | {"progress": False})
        settings = replace(settings, progress=options.get("progress", True))
    assert isinstance(model, Basics)
    part = comparisons.Part.choose(model, counts, genes=r_genes, cells=r_cells, seed=settings.seed)

    fit = sample(model.resolve(counts), counts, settings)
    say(f"{fit.convergence}\n{part.statement}", show=settings.progress)
    ours = fit if part.counts is counts else sample(part.model, part.counts, settings)
    # Options may have made the example another problem than the one that was recorded.
    same = example and not example.counts.difference(part.counts) and example.model.describe() == part.model.describe()
    compared = comparisons.compare(ours, sample, settings, iterations=r_iterations, recorded=example if same else None)
    statement = part.statement if example is None else f"These are built-in simulated data. {part.statement}"
    return Validation(fit, statement, compared, _checks(fit, ours, settings) if checks else {})


def _checks(fit: Fit, part: Fit, settings: Settings) -> dict[str, BlockCheck | str]:
    """Each check's result, or why it could not be made. Those that refit use the comparisons' sample."""
    shared: dict[str, Any] = {"seed": settings.seed, "jobs": settings.jobs, "progress": settings.progress}
    runs: dict[str, Callable[[], BlockCheck]] = {
        "ppc": lambda: ppc(fit, **shared),
        "sensitivity": lambda: sensitivity(part, replicates=2, **shared),
        "vi": lambda: vi_check(part, **shared),
    }
    results: dict[str, BlockCheck | str] = {}
    for name, run in runs.items():
        try:
            results[name] = run()
        except (InputError, EngineError) as error:  # the rest is still worth its report
            results[name] = str(error)
    return results
