"""``validate``: fit, cross-check and check one data set, for one report."""

from dataclasses import replace
from typing import Any, Unpack, cast

from pyvalid.checks.ppc.run import ppc
from pyvalid.checks.sensitivity.run import sensitivity
from pyvalid.checks.validate import R_CELLS, R_GENES, comparisons
from pyvalid.checks.validate.result import Validation
from pyvalid.checks.verdicts import BlockCheck
from pyvalid.checks.vi.run import vi_check
from pyvalid.engines.fitting import FitOptions, find_engine, prepare
from pyvalid.engines.settings import Engine
from pyvalid.models.basics.model import Basics
from pyvalid.support.errors import EngineError, InputError
from pyvalid.support.options import public
from pyvalid.support.progress import say

_LEAST_ITERATIONS = 100


@public(progress=True)
def validate(
    source: Any = None,
    *,
    engine: str | Engine | None = None,
    r_genes: int = R_GENES,
    r_cells: int = R_CELLS,
    r_iterations: int | None = None,
    checks: bool = True,
    **options: Unpack[FitOptions],
) -> Validation:
    """Fit BASiCS, compare the fit with NUTS and real BASiCS, and check it.

    Parameters
    ----------
    source
        Counts, as for ``fit``. Without them, a built-in simulated example is used.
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

    Returns
    -------
    Validation
        The fit, and an answer to each question of the report.
    """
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

    fit = sample(model.resolve(counts), counts, settings)
    say(f"{fit.convergence}\n{part.statement}", show=settings.progress)
    ours = fit if part.counts is counts else sample(part.model, part.counts, settings)
    # Options may have made the example another problem than the one that was recorded.
    same = example and not example.counts.difference(part.counts) and example.model.describe() == part.model.describe()
    compared = comparisons.compare(ours, sample, settings, r_iterations, example if same else None)
    statement = part.statement if example is None else f"These are built-in simulated data. {part.statement}"

    shared: dict[str, Any] = {"seed": settings.seed, "jobs": settings.jobs, "progress": settings.progress}
    guided = {name: getattr(settings, name) for name in ("guide", "init", "restarts", "steps")}
    runs = {
        "ppc": lambda: ppc(fit, **shared),
        "sensitivity": lambda: sensitivity(ours, replicates=2, **shared),
        "vi": lambda: vi_check(ours, **shared | guided),
    }
    results: dict[str, BlockCheck | str] = {}
    for name in runs if checks else ():
        try:
            results[name] = runs[name]()
        except (InputError, EngineError) as error:  # the rest is still worth its report
            results[name] = str(error)
    return Validation(fit, statement, compared, results)
