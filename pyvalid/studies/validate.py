"""``validate``: fit, cross-check and check one data set, for one report."""

from dataclasses import replace
from typing import Any

from pyvalid.engines.fitting import find_engine, prepare
from pyvalid.engines.settings import Engine
from pyvalid.errors import InputError
from pyvalid.models.basics import Basics
from pyvalid.progress import say
from pyvalid.studies import comparisons
from pyvalid.studies.validation import Validation

_LEAST_ITERATIONS = 100


def validate(
    source: Any = None,
    *,
    engine: str | Engine = "gibbs",
    r_genes: int = comparisons.GENES,
    r_cells: int = comparisons.CELLS,
    r_iterations: int | None = None,
    **options: Any,
) -> Validation:
    """Fit the counts in ``source`` (or a built-in example), and compare the fit with NUTS and with real BASiCS.

    The comparisons use a random sample of at most ``r_genes`` genes and ``r_cells`` cells; 0 means all of them.
    The other options are those of ``fit``.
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
    return Validation(fit, statement, compared)
