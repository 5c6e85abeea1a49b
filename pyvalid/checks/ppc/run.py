"""``ppc``: do data simulated from the posterior look like the data?"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pyvalid.checks.ppc import LEAST_DRAWS, USUAL_DRAWS
from pyvalid.checks.ppc.predictive import Predictions, memory_needed
from pyvalid.checks.ppc.result import PredictiveCheck
from pyvalid.checks.ppc.waic import WaicComparison
from pyvalid.checks.verdicts import FALSE_ALARM, check_false_alarm
from pyvalid.data.formats import holds_cell_table, load
from pyvalid.data.opening import open_counts
from pyvalid.engines.settings import Settings
from pyvalid.posterior.excerpts import with_counts
from pyvalid.posterior.fit import Fit, load_fit
from pyvalid.support.errors import InputError, some
from pyvalid.support.files import PathLike
from pyvalid.support.memory import require_memory
from pyvalid.support.options import public

_MOST_DRAWS = 10_000
# By default, no more counts than this are simulated unless LEAST_DRAWS takes more.
_SIMULATED_COUNTS = 4e7
_ENTRIES_SHOWN = 4


@public()
def ppc(
    fit: Fit | PathLike,
    *,
    compare: Fit | PathLike | None = None,
    cell_table: Any = None,
    draws: int | None = None,
    entries: Sequence[tuple[str, str]] = (),
    false_alarm: float = FALSE_ALARM,
    seed: int = 0,
    jobs: int | None = None,
    progress: bool = True,
) -> PredictiveCheck:
    """Compare each gene, cell and spike-in, and the genes' dependence, with data simulated from the posterior.

    Parameters
    ----------
    fit
        A Fit, or the path of one.
    compare
        A fit of another model to the same counts. The two are compared by WAIC.
    cell_table
        A table of the cells, or the counts that were fitted, whose columns may explain a pattern among the genes. A
        saved fit holds only the columns that it used.
    draws
        The number of data sets to simulate. By default it is 400, or fewer for large data.
    entries
        (gene, cell) pairs whose predictions to plot. By default four are picked at random.
    false_alarm
        How often a right model may fail.
    seed
        The same seed gives the same result.
    jobs
        Threads: by default, one for every core. The result does not depend on it.
    progress
        Whether to show progress on standard error.

    Returns
    -------
    PredictiveCheck
        A verdict for each statistic in ``blocks``, what the model does not predict in ``misfits``, and the variable
        genes that this touches in ``calls``.
    """
    check_false_alarm(false_alarm)
    settings, fit = Settings(seed=seed, jobs=jobs, progress=progress), with_counts(load_fit(fit), "ppc")
    if cell_table is not None:
        table = load(cell_table).cells.reset_index(names="") if holds_cell_table(cell_table) else cell_table
        described = open_counts(fit.counts, cell_table=table, need_molecules=False).cell_table
        own = fit.counts.cell_table  # The model must go on seeing the columns that it was fitted to.
        fit = replace(fit, counts=replace(fit.counts, cell_table=own.join(described.drop(columns=own.columns))))
    counts, other = fit.counts, None if compare is None else with_counts(load_fit(compare), "ppc")
    if draws is None:
        draws = int(np.clip(_SIMULATED_COUNTS / len(counts.genes) / len(counts.cells), LEAST_DRAWS, USUAL_DRAWS))
    if draws not in range(LEAST_DRAWS, _MOST_DRAWS + 1):
        raise InputError(f"`draws` must be a whole number from {LEAST_DRAWS} to {_MOST_DRAWS:,}, not {draws!r}.")
    needed = memory_needed(fit, draws)
    require_memory(needed, f"Predicting {counts}", "Use fewer `draws`, or check a fit of fewer genes or cells.")
    if other is not None and (what := counts.without_spikes().difference(other.counts.without_spikes())):
        raise InputError(f"The two fits are of different data: they differ in {what}.")
    if not entries:
        rng = np.random.default_rng(seed)
        entries = [(str(rng.choice(counts.genes)), str(rng.choice(counts.cells))) for _ in range(_ENTRIES_SHOWN)]
    for unit, names in zip(("gene", "cell"), zip(*entries, strict=True), strict=True):
        if unknown := [name for name in names if name not in counts.coords[unit]]:
            raise InputError(f"The fit has no {unit} called {some(unknown)}.")
    positions = [(counts.genes.get_loc(gene), counts.cells.get_loc(cell)) for gene, cell in entries]
    comparison = None if other is None else WaicComparison.of(fit, other, draws, settings)
    return PredictiveCheck(fit, Predictions.draw(fit, draws, positions, settings), entries, comparison, false_alarm)
