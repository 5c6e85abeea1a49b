"""``variable``: find the highly and the lowly variable genes."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from pyvalid.analysis.calls import MIN_PROB
from pyvalid.analysis.calls.efdr import Rule
from pyvalid.analysis.calls.symbols import with_symbols
from pyvalid.analysis.sources import is_fit, refuse_for_a_fit
from pyvalid.analysis.variable import EFDR, LEAST_GROUP, RULES
from pyvalid.analysis.variable.from_counts import FromCounts
from pyvalid.analysis.variable.lists import Cuts, call_genes
from pyvalid.analysis.variable.result import Variable, VariableByGroup
from pyvalid.data import cells
from pyvalid.data.counts import Counts
from pyvalid.data.opening import open_counts
from pyvalid.data.options import DataOptions, ReadOptions
from pyvalid.data.prepare import prepare_counts
from pyvalid.support.errors import InputError
from pyvalid.support.options import public, take
from pyvalid.support.progress import say
from pyvalid.support.wording import amount


@public()
def variable(
    source: Any,
    *,
    subject: str | None = None,
    by: str | None = None,
    rule: str | None = None,
    percentile: float | None = None,
    high: float | None = None,
    low: float | None = None,
    efdr: float = EFDR,
    min_prob: float = MIN_PROB,
    min_ess: float | None = None,
    jobs: int | None = None,
    progress: bool = True,
    **options: Unpack[DataOptions],
) -> Variable | VariableByGroup:
    """Find the genes that vary more, or less, from cell to cell than others of the same mean.

    Differences between subjects, or between a fit's batches, do not count as variability, and nor do stray counts.

    Parameters
    ----------
    source
        Counts, as a path, an AnnData, a DataFrame or Counts. Or a fit of BASiCS, or its file.
    subject
        For counts, the column that holds each cell's donor, mouse or plate.
    by
        For counts, a column such as the cell type: each of its groups gets lists of its own. For a fit, the measure:
        ``"epsilon"`` (the residual over-dispersion, and the default), or by BASiCS's rule ``"share"`` (the biological
        share of the variance) or ``"share-from-nu"`` (the same where the prior has inflated theta).
    rule
        ``"counts"``, the default, works from each sample's counts. ``"basics"`` calls by a fit's draws as the R package
        does, and is the default for a fit that lacks its counts.
    percentile
        Put the thresholds at this quantile of the genes' estimates, and at 1 minus it. 0.9 is the default for epsilon.
    high, low
        The thresholds themselves. For shares they default to 0.6 and 0.2.
    efdr
        The most that the expected false discovery rate of each list may be.
    min_prob
        A call needs a probability above this.
    min_ess
        The effective sample size that a gene needs in a fit to be tested. By default it is 100 under BASiCS's rule.
    jobs
        How many threads to use: by default, one for each core.
    progress
        Whether to say on standard error what was read and filtered.

    Returns
    -------
    Variable or VariableByGroup
        Each gene's estimates, probabilities and call, with the trend and the variance decomposition.
    """
    bound = Rule(efdr, min_prob)
    if rule not in (None, *RULES):
        raise InputError(f"`rule` is one of {', '.join(RULES)}, not {rule!r}.")
    if is_fit(source):
        from pyvalid.analysis.draws import load_basics
        from pyvalid.analysis.variable.of_fit import evidence_in

        refuse_for_a_fit({"subject": subject, **options})
        fit = load_basics(source)
        if by is None and rule is None and "epsilon" not in fit.draws and (high, low) != (None, None):
            raise InputError('Say what the thresholds are of, with `by="share"` or `by="epsilon"`.')
        evidence, by, unmixed = evidence_in(fit, by, rule, min_ess)
        genes, cuts, calls = call_genes(evidence, Cuts(by, percentile, high, low), bound, unmixed)
        return Variable(with_symbols(genes, fit.counts.symbols), cuts, calls, by, bound, evidence, fit.counts, fit)
    if rule == "basics" or min_ess is not None:
        raise InputError(
            '`rule="basics"` and `min_ess` concern the draws of a fit, but these are counts. Fit them first.'
        )
    analyse = partial(_of_counts, subject=subject, wanted=Cuts("epsilon", percentile, high, low), bound=bound)
    return _by_group(source, analyse, subject, by, options, progress)


def _of_counts(counts: Counts, subject: str | None, wanted: Cuts, bound: Rule) -> Variable:
    if subject is not None:
        labels = cells.labels(cells.columns_of(counts), subject).astype(str)
        counts = replace(counts, batch=labels + ", " + counts.batch if len(counts.batches) > 1 else labels)
    evidence = FromCounts.of(counts)
    genes, cuts, calls = call_genes(evidence, wanted, bound)
    return Variable(with_symbols(genes, counts.symbols), cuts, calls, wanted.by, bound, evidence, counts)


def _by_group(
    source: Any,
    analyse: Callable[[Counts], Variable],
    subject: str | None,
    by: str | None,
    options: Mapping[str, Any],
    progress: bool,
) -> Variable | VariableByGroup:
    """Each group is read and filtered by itself, so only one is in memory whole."""
    tell, reading = partial(say, show=progress), take(options, ReadOptions)
    filters = {name: value for name, value in options.items() if name not in reading}
    stream = open_counts(source, columns=(subject, by), need_molecules=False, tell=tell, **reading)
    if by is None:
        return analyse(prepare_counts(stream, tell=tell, need_molecules=False, **filters))
    labels, groups, skipped = cells.labels(cells.columns_of(stream), by), {}, {}
    for group in map(str, np.unique(labels)):
        members = labels == group
        try:
            if members.sum() < LEAST_GROUP:
                raise InputError(f"It has {amount(int(members.sum()), 'cell')}, and a group needs {LEAST_GROUP}.")
            tell(f"{by} {group}:")
            groups[group] = analyse(
                prepare_counts(stream.select(cells=members), tell=tell, need_molecules=False, **filters)
            )
        except InputError as error:
            skipped[group] = str(error)
    if not groups:
        group, reason = next(iter(skipped.items()))
        raise InputError(f"No group of {by!r} could be analysed. The first is {group!r}: {reason}")
    return VariableByGroup(by, groups, skipped)
