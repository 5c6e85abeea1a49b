"""``variable``: find the highly and the lowly variable genes."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from pyvalid.analysis.calls import MIN_PROB
from pyvalid.analysis.calls.causes import causes_of_variability, shown_names, with_causes
from pyvalid.analysis.calls.efdr import Rule
from pyvalid.analysis.calls.symbols import with_symbols
from pyvalid.analysis.sources import is_fit, refuse_for_a_fit
from pyvalid.analysis.variable import EFDR, RULES
from pyvalid.analysis.variable.from_study import FromStudy
from pyvalid.analysis.variable.lists import HIGH, LOW, Cuts, call_genes
from pyvalid.analysis.variable.result import Variable, VariableByGroup
from pyvalid.data.filters import GeneFilter
from pyvalid.data.options import DataOptions, FilterOptions, ReadOptions
from pyvalid.data.prepare import prepare_counts
from pyvalid.study.artefacts.reads import check_molecules
from pyvalid.study.fit import StudyFit, is_study
from pyvalid.study.group import GroupFit
from pyvalid.study.run import study_of
from pyvalid.support.errors import InputError, some
from pyvalid.support.options import public, take
from pyvalid.support.provenance import note
from pyvalid.support.wording import amount


@public()
def variable(
    source: Any,
    *,
    subject: str | None = None,
    sample: str | None = None,
    by: str | None = None,
    adjust: str | None = None,
    size_factors: str | None = None,
    keep_strays: bool | None = None,
    cell_type: str | None = None,
    ambient: Any = None,
    keep_artefacts: bool | None = None,
    rank_reads: bool = False,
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
        Counts, as a path, an AnnData, a DataFrame or Counts. Or a StudyFit or a fit of BASiCS, or the file of one.
    subject
        For counts, the column that holds each cell's donor, mouse or plate.
    sample
        For counts, the column of libraries, where a subject has several. By default the cell table is searched for one.
    by
        For counts, a column such as the cell type: each of its groups gets lists of its own. For a fit, the measure:
        ``"epsilon"`` (the residual over-dispersion, and the default), or by BASiCS's rule ``"share"`` (the biological
        share of the variance) or ``"share-from-nu"`` (the same where the prior has inflated theta).
    adjust
        For counts, covariates as a formula such as ``"percent_mt + phase"``. Variability is what they leave.
    size_factors
        For counts, the column of your own size factors. By default they are estimated.
    keep_strays
        For counts, believe every one. By default a gene's few most extreme counts are censored.
    cell_type, ambient, keep_artefacts
        For counts, as in ``fit_study``. By default doublets are left out, and ambient RNA is allowed for.
    rank_reads
        Rank counts of reads, which have no UMIs. By default they are refused, since amplification decides most calls.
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
    of_counts: dict[str, Any] = {
        "subject": subject,
        "adjust": adjust,
        "size_factors": size_factors,
        "keep_strays": keep_strays,
    }
    of_counts |= {"sample": sample, "cell_type": cell_type, "ambient": ambient, "keep_artefacts": keep_artefacts}
    if is_fit(source):
        from pyvalid.analysis.draws import holds_its_counts, load_basics
        from pyvalid.analysis.variable.of_fit import evidence_in

        refuse_for_a_fit({**of_counts, **options})
        fit = load_basics(source)
        if by is None and rule is None and "epsilon" not in fit.draws and (high, low) != (None, None):
            raise InputError('Say what the thresholds are of, with `by="share"` or `by="epsilon"`.')
        if holds_its_counts(fit):  # BASiCS's own rule is there to reproduce the R package, so it only warns.
            matrix, allowed = fit.counts.matrix, rank_reads or rule == "basics"
            check_molecules(matrix.sum(axis=1), (matrix > 0).sum(axis=1), matrix.shape[1], allowed, progress)
        evidence, by, unmixed = evidence_in(fit, by, rule, min_ess)
        genes, cuts, calls = call_genes(evidence, Cuts(by, percentile, high, low), bound, unmixed)
        return Variable(with_symbols(genes, fit.counts.symbols), cuts, calls, by, bound, evidence, fit)
    if rule == "basics" or min_ess is not None:
        raise InputError(
            '`rule="basics"` and `min_ess` concern the draws of a fit, but these are counts. Fit them first.'
        )
    wanted, given = Cuts("epsilon", percentile, high, low), {k: v for k, v in options.items() if v is not None}
    fitting = of_counts | {"by": by, "jobs": jobs, "progress": progress}
    study, passes = _fitted(source, given, {name: value for name, value in fitting.items() if value is not None})
    groups, skipped = {}, dict(study.skipped)
    largest = max(study.groups.values(), key=lambda group: len(group.members))
    check_molecules(largest.molecules, largest.detected, len(largest.members), rank_reads, progress)
    for name, group in study.groups.items():
        where = f" in {name}" * (study.settings["by"] is not None)
        evidence = FromStudy(study, group, _shown(study, group, passes, where, progress))
        try:
            genes, cuts, calls = call_genes(evidence, wanted, bound, explained=evidence.explained)
            above, below = (study.genes.get_indexer(genes.index[genes["call"] == call]) for call in (HIGH, LOW))
            causes = causes_of_variability(group, above, below, shown_names(study.genes, study.symbols))
            genes = with_causes(genes, causes, study.genes)
            groups[name] = Variable(with_symbols(genes, study.symbols), cuts, calls, wanted.by, bound, evidence)
        except InputError as error:
            skipped[name] = str(error)
    if not groups:
        raise InputError(skipped[name])
    by = study.settings["by"]
    return groups[name] if by is None else VariableByGroup(by, groups, skipped)


def _fitted(source: Any, options: Mapping[str, Any], fitting: Mapping[str, Any]) -> tuple[StudyFit, GeneFilter | None]:
    """The study, which is fitted to every gene, and the filter that then chooses the genes to show."""
    filters = take(options, FilterOptions)
    if options.get("no_filter") and filters:
        raise InputError(f"`no_filter=True` cannot go with `{next(iter(filters))}`. Leave one out.")
    if "filter_by" in filters:  # A joint filter has to see every group's cells at once.
        if is_study(source):
            raise InputError("`filter_by` is for counts, but this is a study that is already fitted.")
        tell = partial(note, show=fitting["progress"])
        return study_of(prepare_counts(source, tell=tell, need_molecules=False, **options), fitting), None
    least = filters.pop("min_cell_counts", 0 if options.get("no_filter") and not is_study(source) else None)
    passes = None if options.get("no_filter") else GeneFilter(**filters)
    return study_of(source, {**take(options, ReadOptions), **fitting, "min_cell_counts": least}), passes


def _shown(study: StudyFit, group: GroupFit, passes: GeneFilter | None, where: str, show: bool) -> NDArray[np.bool_]:
    shown = np.ones(len(study.genes), bool)
    for reason, fails in passes.failures(group.detected, group.molecules, len(group.members)) if passes else ():
        if len(removed := study.genes[shown & fails]):
            note(f"Removed {amount(len(removed), 'gene')} {reason}{where}: {some(removed, 3)}.", show=show)
        shown &= ~fails
    return shown
