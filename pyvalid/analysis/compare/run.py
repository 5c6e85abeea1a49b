"""``compare``: from a study, or its counts, to its lists of genes."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Unpack

from pyvalid.analysis.calls.changes import ThresholdOptions, Thresholds
from pyvalid.analysis.calls.chosen import chosen_mask
from pyvalid.analysis.compare import CHANGE_PRIORS
from pyvalid.analysis.compare.decision import Testing
from pyvalid.analysis.compare.result import Comparison
from pyvalid.analysis.sets.reading import GeneSets, members, read_sets
from pyvalid.engines import SEED
from pyvalid.study.fit import is_study
from pyvalid.study.run import StudyOptions, study_of
from pyvalid.support.errors import InputError
from pyvalid.support.files import PathLike
from pyvalid.support.options import check_whole, public, take
from pyvalid.support.provenance import note

_MOST_RELABELLINGS = 1000


class CompareOptions(StudyOptions, ThresholdOptions, total=False):
    pass


@public()
def compare(
    source: Any,
    *,
    change_prior: str = CHANGE_PRIORS[0],
    genes: Iterable[str] | PathLike | None = None,
    gene_sets: GeneSets | None = None,
    relabellings: int | None = None,
    seed: int = SEED,
    **options: Unpack[CompareOptions],
) -> Comparison:
    """Find the genes whose mean or variability differs between conditions, with subjects as the replicates.

    Parameters
    ----------
    source
        Raw counts, as for ``fit_study``, with a ``condition`` and a ``subject``. Or a StudyFit, or its file.
    change_prior
        ``"learned"`` fits the distribution of changes to all the genes. ``"basics"`` keeps a wide prior, which presumes
        that most genes change, and so gives more false calls than the EFDR says.
    genes
        Test only these: their names or symbols, or a file with one on each line. All genes still inform the priors.
    gene_sets
        Test these sets of genes too: a GMT file, or a mapping from each set's name to its genes' names or symbols.
    relabellings
        How many other labellings of the subjects to count calls under. By default each group that has a call gets
        4, or fewer if it has several contrasts.
    seed
        It decides those labellings, and nothing else.

    Returns
    -------
    Comparison
        ``result["mean"]``, ``["dispersion"]`` and ``["residual"]``, with ``tests``, ``noise`` and the ``study``.
    """
    thresholds = Thresholds(**take(options, ThresholdOptions))
    if change_prior not in CHANGE_PRIORS:
        raise InputError(f"`change_prior` is one of {', '.join(CHANGE_PRIORS)}, not {change_prior!r}.")
    check_whole("seed", seed, least=0)
    if relabellings is not None and relabellings not in range(_MOST_RELABELLINGS + 1):
        raise InputError(f"`relabellings` must be a whole number from 0 to {_MOST_RELABELLINGS:,}, not {relabellings}.")
    if options.get("condition") is None and not is_study(source):
        raise InputError("Give `condition`, the column to test, and `subject`, the column of donors, mice or plates.")
    sets = None if gene_sets is None else read_sets(gene_sets)
    study = study_of(source, options)
    if study.settings["condition"] is None:
        raise InputError("This study was fitted without a condition. Give its counts, with `condition` and `subject`.")
    if study.spike_totals is not None:
        note("Left out the spike-ins, which a comparison does not use.", show=False)
    chosen = None if genes is None else chosen_mask(study.genes, study.symbols, genes)
    testing = Testing(thresholds=thresholds, change_prior=change_prior, chosen=chosen)
    result = Comparison.of(study, testing, relabellings, seed)
    return result if sets is None else replace(result, gene_sets=members(sets, study.genes, study.symbols))
