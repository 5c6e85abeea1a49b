"""``compare``: from a study's counts to its lists of genes."""

import os
from collections.abc import Iterable
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from pyvalid.analysis.calls import MIN_ESS
from pyvalid.analysis.calls.changes import ThresholdOptions, Thresholds
from pyvalid.analysis.compare import CHANGE_PRIORS, MIN_SAMPLE_CELLS, OFFSETS, RELABELLINGS
from pyvalid.analysis.compare.group import GroupComparison
from pyvalid.analysis.compare.measure import Testing
from pyvalid.analysis.compare.result import ALL_CELLS, Comparison
from pyvalid.analysis.compare.work import Work
from pyvalid.data.assay import as_text
from pyvalid.data.cells import columns_of, labels
from pyvalid.data.formats.delimited import existing, open_text
from pyvalid.data.opening import open_counts
from pyvalid.data.options import ReadOptions
from pyvalid.data.stream import CountStream
from pyvalid.engines import SEED
from pyvalid.replicates.runner import Placement, PlacementOptions
from pyvalid.study.design.samples import Arrangement, Study, formula_columns, size_factor_column
from pyvalid.support.errors import InputError, some
from pyvalid.support.files import PathLike
from pyvalid.support.options import check_whole, public, take
from pyvalid.support.progress import say

_MOST_GROUPS, _MOST_RELABELLINGS = 500, 1000


class CompareOptions(ThresholdOptions, ReadOptions, PlacementOptions, total=False):
    pass


@public()
def compare(
    source: Any,
    *,
    condition: str,
    subject: str,
    reference: str | float | None = None,
    per: float | None = None,
    adjust: str | None = None,
    by: str | None = None,
    size_factors: str | None = None,
    offset: str | None = None,
    change_prior: str = CHANGE_PRIORS[0],
    genes: Iterable[str] | PathLike | None = None,
    min_sample_cells: int = MIN_SAMPLE_CELLS,
    min_cell_counts: int | None = None,
    relabellings: int = RELABELLINGS,
    min_ess: float = MIN_ESS,
    seed: int = SEED,
    **options: Unpack[CompareOptions],
) -> Comparison:
    """Find the genes whose mean or variability differs between conditions, with subjects as the replicates.

    Parameters
    ----------
    source
        Raw counts: a path, an AnnData, a DataFrame with a row for each gene, or Counts. A large file is streamed.
    condition
        The column of the cell table to test. It has levels, or is a quantity if it holds more than two numbers.
    subject
        The column of donors, mice or plates. A subject that is in several conditions is compared with itself.
    reference
        The level that each other one is compared with: by default the first, in sorted order or as a category.
    per
        For a numeric condition, the step that changes are given for and tested over: by default twice its sd.
    adjust
        Covariates of the samples, as a formula such as ``"sex + age"``.
    by
        A column, such as the cell type, whose groups are each compared on their own.
    size_factors
        The column of your own size factors. By default they are estimated.
    offset
        ``"ratios"`` scales each sample so that its median gene is like the others'. ``"none"`` takes
        ``size_factors`` as they are, and is the default if they are given.
    change_prior
        ``"learned"`` fits the distribution of changes to all the genes. ``"basics"`` keeps a wide prior, which presumes
        that most genes change, and so gives more false calls than the EFDR says.
    genes
        Test only these: their names or symbols, or a file with one on each line. All genes still inform the priors.
    min_sample_cells
        A sample, which is a subject's cells in one condition and group, is left out if it has fewer cells.
    min_cell_counts
        Leave out the cells that have fewer counts.
    relabellings
        How many other labellings of the subjects to count calls under.
    min_ess
        A gene that is rerun exactly is tested only if the rerun has this effective sample size.
    seed
        It decides the reruns and the other labellings. The same seed gives the same result.
    jobs
        The most threads to use, or with a ``checkpoint`` the most processes: by default, one on every core.
    scheduler
        A Dask scheduler's address, or a cluster object, whose workers each read and compare a group.
    checkpoint
        A folder that keeps each finished group, and from which a later run resumes.

    Returns
    -------
    Comparison
        ``result["mean"]``, ``["dispersion"]`` and ``["residual"]``, with ``tests``, ``noise`` and ``plot_gene``.
    """
    thresholds, placement = Thresholds(**take(options, ThresholdOptions)), Placement(**take(options, PlacementOptions))
    _check_columns(condition, subject, by, adjust, options.get("batch"))
    _check_choices(offset, change_prior, size_factors)
    _check_numbers(min_sample_cells, min_cell_counts, relabellings, min_ess, seed)

    def tell(message: str) -> None:
        say(message, show=placement.progress)

    columns = [condition, subject, by, size_factors, *formula_columns(adjust)]
    stream = open_counts(source, columns=columns, need_molecules=False, tell=tell, **take(options, ReadOptions))
    if min_cell_counts:
        stream = _with_counts(stream, min_cell_counts)
    table = columns_of(stream)
    study = Study.of(table, subject=subject, condition=condition, reference=reference, per=per, adjust=adjust)
    arranged, skipped = _arrange(study, None if by is None else labels(table, by), by, min_sample_cells)
    chosen = None if genes is None else _chosen(stream, genes)
    tell(f"Comparing {len(stream.genes):,} genes in {len(stream.cells):,} cells.")
    work = Work(
        stream,
        [*arranged.values()],
        size_factors=None if size_factors is None else size_factor_column(table, size_factors),
        rescale=offset == "ratios" or size_factors is None,
        check_droplets=min_cell_counts is None,
        testing=Testing(
            thresholds=thresholds,
            change_prior=change_prior,
            chosen=chosen,
            relabellings=relabellings,
            min_ess=min_ess,
            seed=seed,
        ),
    )
    groups, about = {}, (thresholds, stream.genes, stream.cells, stream.symbols)
    for (name, arrangement), found in zip(arranged.items(), work.run(placement), strict=True):
        if isinstance(found, str):
            skipped[name] = found
        else:
            groups[name] = GroupComparison(found, arrangement.design, *about, arrangement.notes)
    if not groups:
        raise _nothing_left(skipped, by)
    given = {"adjust": adjust, "by": by, "size_factors": size_factors, "change_prior": change_prior}
    return Comparison(groups, skipped, condition, subject, **given, several=len(study.levels or ()) > 2)


def _check_columns(condition: str, subject: str, by: str | None, adjust: str | None, batch: str | None) -> None:
    if batch is not None:
        raise InputError("compare takes no `batch`. Give batches as the `subject`, or as a covariate in `adjust`.")
    if subject == condition:
        raise InputError(
            f"There is no replication: {subject!r} is both the subject and the condition. `subject` is the column of "
            "donors, mice or plates, of which each condition needs several."
        )
    if by in (condition, subject):
        raise InputError(f"`by` splits the cells into groups that are compared apart, so it cannot be {by!r}.")
    if condition in formula_columns(adjust):
        raise InputError(f"`adjust` is for covariates other than the condition, so leave {condition!r} out of it.")


def _check_choices(offset: str | None, change_prior: str, size_factors: str | None) -> None:
    for name, value, known in [
        ("offset", offset or OFFSETS[0], OFFSETS),
        ("change_prior", change_prior, CHANGE_PRIORS),
    ]:
        if value not in known:
            raise InputError(f"`{name}` is one of {', '.join(known)}, not {value!r}.")
    if offset == "none" and size_factors is None:
        raise InputError('`offset="none"` takes your own `size_factors` as they are, so give those too.')


def _check_numbers(cells: int, counts: int | None, relabellings: int, min_ess: float, seed: int) -> None:
    check_whole("min_sample_cells", cells, least=2)
    check_whole("min_cell_counts", counts or 0, least=0)
    check_whole("seed", seed, least=0)
    if relabellings not in range(_MOST_RELABELLINGS + 1):
        raise InputError(f"`relabellings` must be a whole number from 0 to {_MOST_RELABELLINGS:,}, not {relabellings}.")
    if not 0 <= min_ess < np.inf:
        raise InputError(f"`min_ess` must be a number of at least 0, not {min_ess}.")


def _with_counts(stream: CountStream, least: int) -> CountStream:
    totals = np.concatenate([chunk.matrix.sum(axis=1) for chunk in stream.chunks()])
    if totals.max() < least:
        raise InputError(f"No cell has {least:,} counts: the most is {totals.max():,}. Lower `min_cell_counts`.")
    return stream.select(cells=totals >= least)


def _arrange(
    study: Study, groups: NDArray[np.str_] | None, by: str | None, min_cells: int
) -> tuple[dict[str, Arrangement], dict[str, str]]:
    """The groups that can be compared, and why each of the others cannot."""
    names, group = ([ALL_CELLS], None) if groups is None else np.unique(groups, return_inverse=True)
    if len(names) > _MOST_GROUPS:
        raise InputError(f"`by` makes {len(names):,} groups of {by!r}, and the most is {_MOST_GROUPS}.")
    arranged, skipped = {}, {}
    for at, name in enumerate(map(str, names)):
        try:
            # A group that has lost all but one subject of a level is too far from the study as it was planned.
            cells, min_subjects = (None, 1) if group is None else (group == at, 2)
            arrangement = study.arrange(cells, min_cells=min_cells, min_subjects=min_subjects)
            _check_replication(arrangement, study.name)
            arranged[name] = arrangement
        except InputError as error:
            skipped[name] = str(error)
    if not arranged:
        raise _nothing_left(skipped, by)
    return arranged, skipped


def _check_replication(arrangement: Arrangement, condition: str) -> None:
    design = arrangement.design
    subjects, samples = len(set(design.subjects)), len(design.subjects)
    if subjects > 1 and design.freedom[0]:
        return
    if subjects > 1 and design.covariates.shape[1] and samples > len(design.levels):
        raise InputError(
            f"There is no replication left: {condition} and the covariates together fit all {samples} samples exactly, "
            "so nothing shows how far subjects differ by chance. Leave some out of `adjust`."
        )
    found = "all the cells are of one subject" if subjects == 1 else f"each level of {condition} has one subject"
    raise InputError(
        f"There is no replication: {found}, so a change with {condition} cannot be told from a difference between "
        "samples. To compare just these samples, with cells as the replicates, fit each and use `differential`. "
        + " ".join(arrangement.notes)
    )


def _nothing_left(skipped: dict[str, str], by: str | None) -> InputError:
    name, reason = next(iter(skipped.items()))
    return InputError(reason.strip() if by is None else f"No group of {by!r} can be compared. In {name}: {reason}")


def _chosen(stream: CountStream, genes: Iterable[str] | PathLike) -> NDArray[np.bool_]:
    if isinstance(genes, str | os.PathLike):
        with open_text(existing(genes)) as lines:
            genes = [line.strip() for line in lines if line.strip()]
    names, symbols = as_text(list(genes)), stream.genes if stream.symbols is None else stream.symbols
    if len(unknown := names[~names.isin(stream.genes) & ~names.isin(symbols)]) == len(names):
        raise InputError(
            f"None of the chosen genes ({some(names, 3)}) is in the counts, which have {some(symbols, 3)}."
        )
    say(f"The counts lack the chosen genes {some(unknown)}.", show=len(unknown) > 0)
    return stream.genes.isin(names) | np.asarray(symbols.isin(names))
