"""``programs``: from a study, or its counts, to the genes that vary together."""

from typing import Any, Unpack

from pyvalid.analysis.calls import EFDR, FOLD, MIN_PROB
from pyvalid.analysis.calls.changes import Thresholds
from pyvalid.analysis.programs import PAIR_GENES
from pyvalid.analysis.programs.pairs import Pairs, listed_pairs
from pyvalid.analysis.programs.result import FoundPrograms
from pyvalid.study.run import StudyOptions, study_of
from pyvalid.support.options import check_whole, public


@public()
def programs(
    source: Any,
    *,
    pairs: Pairs | None = None,
    pair_genes: int = PAIR_GENES,
    dispersion_fold: float = FOLD,
    efdr: float = EFDR,
    min_prob: float = MIN_PROB,
    **options: Unpack[StudyOptions],
) -> FoundPrograms:
    """Find the sets and the pairs of genes that vary together between the cells of a sample.

    Counting noise, depth and differences between subjects do not count. With a ``condition``, each program and each
    pair is tested for a change, with the subjects as the replicates.

    Parameters
    ----------
    source
        Raw counts, as for ``fit_study``. Or a StudyFit, or its file.
    pairs
        Test only these pairs of names or symbols, or those in a file with two on each line.
    pair_genes
        Otherwise, test all pairs of so many of the most variable genes.
    dispersion_fold
        The least change in a program's variance that counts.
    efdr
        The most that the expected false discovery rate may be, among the programs and in each list of pairs.
    min_prob
        A pair's call needs a probability above this.

    Returns
    -------
    FoundPrograms
        The tables ``programs``, ``genes`` and ``pairs``, and each cell's ``scores``.
    """
    thresholds = Thresholds(dispersion_fold=dispersion_fold, efdr=efdr, min_prob=min_prob)
    check_whole("pair_genes", pair_genes, least=2)
    study = study_of(source, options)
    listed = None if pairs is None else listed_pairs(pairs, study.genes, study.symbols)
    return FoundPrograms.of(study, thresholds, pair_genes, listed)
