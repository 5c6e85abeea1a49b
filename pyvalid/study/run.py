"""``fit_study``: from a study's counts to its StudyFit."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.data.assay import Tell
from pyvalid.data.cells import columns_of, labels
from pyvalid.data.counts import ONE_BATCH, Counts
from pyvalid.data.options import ReadOptions
from pyvalid.data.stream import CountStream
from pyvalid.replicates.runner import Placement, PlacementOptions
from pyvalid.study import MIN_SAMPLE_CELLS, OFFSETS
from pyvalid.study.artefacts.surroundings import Surroundings, sound_cells
from pyvalid.study.cells.passes import tally_counts
from pyvalid.study.cells.subset import MOST_ENTRIES
from pyvalid.study.design.formula import Formula
from pyvalid.study.design.samples import Arrangement, Study, formula_columns, size_factor_column
from pyvalid.study.fit import ALL_CELLS, StudyFit, is_study, load_study
from pyvalid.study.footprint import require_room
from pyvalid.study.group import GroupFit
from pyvalid.study.grouping import arrange_groups, nothing_left
from pyvalid.study.inference.learning import LEAST_COUNTS
from pyvalid.study.inference.screens import MOST_LEVELS
from pyvalid.study.work import Work
from pyvalid.support.errors import InputError
from pyvalid.support.options import check_whole, options_of, public, take
from pyvalid.support.progress import say
from pyvalid.support.provenance import inherit, note
from pyvalid.support.wording import amount

# The options of reading that change the numbers, and so are needed to read a saved study's counts again.
_READING = ("layer", "transpose", "round", "keep", "leave_out", "no_spikes")
# A group is a mixture unless this share of its cells are of one type.
_OF_ONE_TYPE = 0.95


class SourceOptions(ReadOptions, PlacementOptions, total=False):
    pass


@public()
def fit_study(
    source: Any,
    *,
    subject: str | None = None,
    condition: str | None = None,
    sample: str | None = None,
    reference: str | float | None = None,
    contrast: str | Sequence[str] | None = None,
    interaction: str | None = None,
    per: float | None = None,
    adjust: str | None = None,
    by: str | None = None,
    size_factors: str | None = None,
    offset: str | None = None,
    keep_strays: bool = False,
    cell_type: str | None = None,
    ambient: Any = None,
    keep_artefacts: bool = False,
    min_sample_cells: int | None = None,
    min_cell_counts: int | None = None,
    **options: Unpack[SourceOptions],
) -> StudyFit:
    """Fit the multi-sample model, in which each gene has a mean and an over-dispersion in each sample.

    Parameters
    ----------
    source
        Raw counts: a path, an AnnData, a DataFrame with a row for each gene, or Counts. A large file is streamed.
    subject
        The column of donors, mice or plates. A subject that is in several conditions is compared with itself.
    condition
        The column of the cell table to test. It has levels, or is a quantity if it holds more than two numbers.
    sample
        The column of libraries, where a subject has several in one condition. Without it, the cell table is searched
        for such a column, and for donors that group the subjects.
    reference
        The level that each other one is compared with: by default the first, in sorted order or as a category.
    contrast
        Comparisons of levels to test in place of those, such as ``"B - C"`` or ``"(A + B)/2 - C"``.
    interaction
        A column, such as sex or the cell type: is the response to the condition different between its levels?
    per
        For a numeric condition, the step that changes are given for and tested over: by default twice its sd.
    adjust
        Covariates, as a formula such as ``"sex + age + percent_mt"``. One that varies between the cells of a sample is
        fitted within samples, so that the over-dispersion is what it leaves.
    by
        A column, such as the cell type, whose groups are each fitted on their own.
    size_factors
        The column of your own size factors. By default they are estimated.
    offset
        ``"ratios"`` scales each sample so that its typical gene is like the others'. ``"none"`` takes
        ``size_factors`` as they are, and is the default if they are given.
    keep_strays
        Believe every count. By default a gene's few most extreme counts are censored, which guards its over-dispersion.
    cell_type
        The column of cell types, whose other types show what doublets and ambient RNA look like. By default it is found
        by its name.
    ambient
        The ambient RNA's profile: a raw matrix with its empty droplets, or a table of genes with one column of amounts,
        or with one for each sample. By default it is that of each sample's cells of all types.
    keep_artefacts
        Keep doublets and cells of another type, make no allowance for ambient RNA, and withhold no call for either.
    min_sample_cells
        A sample, which is a subject's cells in one condition and group, is left out if it has fewer cells. The default
        is 10, or 1 without a condition.
    min_cell_counts
        Leave out the cells that have fewer counts.
    jobs
        The most threads to use, or with a ``checkpoint`` the most processes: by default, one on every core.
    scheduler
        A Dask scheduler's address, or a cluster object, whose workers each read and fit a group.
    checkpoint
        A folder that keeps each finished group, and from which a later run resumes.

    Returns
    -------
    StudyFit
        What ``compare``, ``variable`` and ``validate`` read. ``save`` keeps it.
    """
    placement, reading = Placement(**take(options, PlacementOptions)), take(options, ReadOptions)
    if min_sample_cells is None:
        min_sample_cells = 1 if condition is None else MIN_SAMPLE_CELLS
    _check_columns(condition, subject, by, adjust, options.get("batch"))
    _check_interaction(interaction, condition, subject, adjust)
    _check_sizes(offset, size_factors)
    check_whole("min_sample_cells", min_sample_cells, least=1 if condition is None else 2)
    check_whole("min_cell_counts", min_cell_counts or 0, least=0)

    tell = partial(note, show=placement.progress)
    columns = [condition, subject, sample, interaction, by, size_factors, *formula_columns(adjust)]
    around, stream = Surroundings.open(
        source,
        reading,
        columns=columns,
        design=[subject, condition, sample],
        splitting=[interaction, by],
        cell_type=cell_type,
        tell=tell,
    )
    if min_cell_counts:
        stream = _with_counts(stream, min_cell_counts)
    table, unit = _with_subjects(stream, subject, condition)
    design: dict[str, Any] = {"condition": condition, "sample": sample, "adjust": adjust, "interaction": interaction}
    study = Study.of(
        table, subject=unit, **design, reference=reference, per=per, contrast=contrast, search=True, of_cells=True
    )
    for each in study.nesting.notes if condition is not None else ():  # Only a test counts replicates.
        tell(f"Warning: {each}")
    if reference is None and not study.contrasts:
        _warn_of_reference(study, tell)
    arrange = partial(arrange_groups, study, None if by is None else labels(table, by, unit), by, min_sample_cells)
    arranged, skipped = arrange(np.ones(len(table), bool))
    if condition is not None and around.cell_type not in (None, *columns):
        _warn_of_mixtures(table[around.cell_type], arranged.values(), tell)
    require_room([*arranged.values()], len(stream.genes))
    say(f"Fitting {len(stream.genes):,} genes in {len(stream.cells):,} cells.", show=placement.progress)
    samples = [unit, condition, sample, interaction, reading.get("batch"), *study.nesting.samples]
    screened = around.screen(stream, arranged, samples, ambient, not keep_artefacts)
    if not (sound := sound_cells(screened, len(table))).all():
        arranged, skipped = arrange(sound)
    work = Work(
        stream,
        [*arranged.values()],
        [screened[name] for name in arranged],
        keep_artefacts=keep_artefacts,
        size_factors=None if size_factors is None else size_factor_column(table, size_factors),
        rescale=offset == "ratios" or size_factors is None,
        keep_strays=keep_strays,
        check_droplets=min_cell_counts is None,
        subset_entries=MOST_ENTRIES // len(arranged),
    )
    found = dict(zip(arranged, work.run(placement), strict=True))
    skipped |= {name: reason for name, reason in found.items() if isinstance(reason, str)}
    if not (groups := {name: group for name, group in found.items() if isinstance(group, GroupFit)}):
        raise nothing_left(skipped, by)
    design |= {"subject": subject, "by": by, "levels": study.levels, "contrast": [*study.contrasts] or None}
    design |= {"replicates": study.nesting.subject, "divided_by": study.nesting.samples}
    design |= {"cell_type": around.cell_type, "keep_artefacts": keep_artefacts}
    return StudyFit(
        groups=groups,
        skipped=skipped,
        settings=design | {"size_factors": size_factors, "offset": offset, "keep_strays": keep_strays},
        genes=stream.genes,
        cells=stream.cells,
        symbols=stream.symbols,
        spike_totals=_spike_totals(stream),
        source=str(Path(source).expanduser().resolve()) if isinstance(source, str | os.PathLike) else None,
        reading={name: reading[name] for name in _READING if name in reading},
        stream=stream,
    )


@options_of(fit_study)
class StudyOptions(SourceOptions, total=False):
    subject: str | None
    condition: str | None
    sample: str | None
    reference: str | float | None
    contrast: str | Sequence[str] | None
    interaction: str | None
    per: float | None
    adjust: str | None
    by: str | None
    size_factors: str | None
    offset: str | None
    keep_strays: bool
    cell_type: str | None
    ambient: Any
    keep_artefacts: bool
    min_sample_cells: int | None
    min_cell_counts: int | None


def study_of(source: Any, options: Mapping[str, Any]) -> StudyFit:
    """The study that was given, or else a fit of these counts under those of the ``options`` that concern it."""
    options = take(options, StudyOptions)
    if not is_study(source):
        inherit(study := fit_study(source, **options))
        return study
    study, contrast = load_study(source), options.pop("contrast", None)
    for name, value in options.items():
        if value is not None and name not in ("jobs", "progress") and not _as_fitted(study, name, value):
            raise InputError(f"`{name}` is for counts, but this is a study that is already fitted. Give the counts.")
    return study if contrast is None else study.with_contrasts(contrast)


def _as_fitted(study: StudyFit, name: str, value: Any) -> bool:
    return name in study.settings and value == study.settings[name]


def fit_in_memory(
    counts: Counts,
    *,
    size_factors: NDArray | None = None,
    keep_strays: bool = False,
    with_cells: bool = False,
    **design: Any,
) -> StudyFit:
    """The work of ``fit_study`` for counts that are already checked, as one group. It takes one sample a side too.

    ``design`` has the arguments of ``Study.of``, and ``size_factors`` are one for each cell. Programs and causes
    need it to be made ``with_cells``.
    """
    design = {"subject": None, "condition": None} | design
    study = Study.of(counts.cell_table, **design)
    arranged = study.arrange()
    tallied = tally_counts(
        counts.matrix,
        arranged.sample,
        size_factors=size_factors,
        most_strays=0 if keep_strays else None,
        subset_entries=MOST_ENTRIES * with_cells,
        least_counts=LEAST_COUNTS,
    )
    stream = CountStream(counts)
    settings = dict.fromkeys(["adjust", "by", "size_factors"]) | design
    return StudyFit(
        groups={ALL_CELLS: GroupFit.of(tallied, arranged)},
        skipped={},
        settings=settings | {"levels": study.levels, "keep_strays": keep_strays},
        genes=counts.genes,
        cells=counts.cells,
        symbols=counts.symbols,
        spike_totals=_spike_totals(stream),
        stream=stream,
    )


def fit_batches(counts: Counts) -> StudyFit:
    """The same with no condition, and with each batch as a subject."""
    table = pd.DataFrame({"batch": counts.batch}, counts.cells)
    return fit_in_memory(replace(counts, cell_table=table), subject="batch")


def _check_columns(
    condition: str | None, subject: str | None, by: str | None, adjust: str | None, batch: str | None
) -> None:
    if by is not None and by in (condition, subject):
        raise InputError(f"`by` splits the cells into groups that are fitted apart, so it cannot be {by!r}.")
    if condition is None:
        return
    if batch is not None:
        raise InputError("A comparison takes no `batch`. Give batches as the `subject`, or as a covariate in `adjust`.")
    if subject is None:
        raise InputError("Give `subject`: the column of donors, mice or plates, which are the replicates.")
    if subject == condition:
        raise InputError(
            f"There is no replication: {subject!r} is both the subject and the condition. `subject` is the column of "
            "donors, mice or plates, of which each condition needs several."
        )
    if condition in formula_columns(adjust):
        raise InputError(f"`adjust` is for covariates other than the condition, so leave {condition!r} out of it.")


def _check_interaction(interaction: str | None, condition: str | None, subject: str | None, adjust: str | None) -> None:
    if interaction is not None and (condition is None or interaction in (condition, subject)):
        raise InputError("`interaction` needs a `condition`, and is a column other than that and the `subject`.")
    formula = Formula.parse(adjust)
    if any(formula.reads(term) == [interaction] for term in formula.terms):
        raise InputError(f"`interaction` already adjusts for {interaction!r}, so leave that out of `adjust`.")


def _check_sizes(offset: str | None, size_factors: str | None) -> None:
    if offset not in (None, *OFFSETS):
        raise InputError(f"`offset` is one of {', '.join(OFFSETS)}, not {offset!r}.")
    if offset == "none" and size_factors is None:
        raise InputError('`offset="none"` takes your own `size_factors` as they are, so give those too.')


def _warn_of_reference(study: Study, tell: Tell) -> None:
    """A screen's control usually has the most cells, and is seldom the first of its levels."""
    if study.levels is None or len(study.levels) <= MOST_LEVELS:
        return
    cells = study.samples.table["condition"].iloc[study.samples.of_cell].value_counts()
    if cells.iloc[0] > cells[first := study.levels[0]]:
        tell(
            f"Warning: each level is compared with {first}, only because it is the first. {cells.index[0]} has the "
            "most cells. Name the control with `reference`."
        )


def _warn_of_mixtures(types: pd.Series, groups: Iterable[Arrangement], tell: Tell) -> None:
    codes = types.factorize(use_na_sentinel=False)[0]
    if any(np.bincount(own := codes[group.sample >= 0]).max() < _OF_ONE_TYPE * len(own) for group in groups):
        tell(
            f"Warning: Cells of several types are compared as one, going by the column {types.name!r}. A change in "
            "their shares passes for a change in their genes, so give that column to --by."
        )


def _with_counts(stream: CountStream, least: int) -> CountStream:
    totals = np.concatenate([chunk.matrix.sum(axis=1) for chunk in stream.chunks()])
    if totals.max() < least:
        raise InputError(f"No cell has {least:,} counts: the most is {totals.max():,}. Lower `min_cell_counts`.")
    if shallow := int((totals < least).sum()):
        note(f"Left out {amount(shallow, 'cell')} with fewer than {least:,} counts, as asked.", show=False)
    return stream.select(cells=totals >= least)


def _with_subjects(stream: CountStream, subject: str | None, condition: str | None) -> tuple[pd.DataFrame, str | None]:
    """The cell table, and its column of replicates. Without a condition, each batch of a subject is one."""
    table = columns_of(stream)
    if condition is not None or (stream.batch == ONE_BATCH).all():
        return table, subject
    names = stream.batch if subject is None else labels(table, subject) + ", " + stream.batch
    return table.assign(**{subject or "batch": names}), subject or "batch"


def _spike_totals(stream: CountStream) -> NDArray[np.float64] | None:
    if stream.molecules.empty:
        return None
    chunks = stream.select(genes=np.arange(1)).chunks()
    return np.concatenate([chunk.spike_counts.sum(axis=0, dtype=float) for chunk in chunks])
