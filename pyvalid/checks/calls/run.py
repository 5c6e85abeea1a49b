"""``check_calls``: how many calls of ``differential`` or ``compare`` are false, and how many changes they find."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from pyvalid.analysis.differential import CHANGED, FOLDS
from pyvalid.analysis.differential.options import Criteria, CriteriaOptions
from pyvalid.analysis.differential.planted import Changes
from pyvalid.analysis.draws import basics_model, load_basics
from pyvalid.analysis.handling import QUESTION, foreign_cells, handled_alike
from pyvalid.analysis.sources import is_fit, refuse_for_a_fit
from pyvalid.checks.calls import GENES, POWER, SHORT_RUN, SIMS, SPLITS, together
from pyvalid.checks.calls.planning import Plans, further_sizes, study_sizes
from pyvalid.checks.calls.planting import Planter
from pyvalid.checks.calls.result import CheckedCalls
from pyvalid.checks.calls.rules import OnCounts, OnFits
from pyvalid.checks.calls.subjects import Subjects
from pyvalid.checks.calls.trials import Trials
from pyvalid.checks.repeats import Fitter, RepeatOptions
from pyvalid.checks.verdicts import FALSE_ALARM, check_false_alarm
from pyvalid.data.counts import Counts
from pyvalid.data.options import DataOptions, ReadOptions
from pyvalid.data.prepare import prepare_counts
from pyvalid.engines.settings import ChainOptions, Engine, Settings
from pyvalid.posterior.excerpts import require_whole
from pyvalid.posterior.fit import Fit
from pyvalid.replicates.runner import Placement, PlacementOptions, Replicates, check_count, replicate
from pyvalid.report.page import Answer
from pyvalid.study import MIN_SAMPLE_CELLS
from pyvalid.study.design.samples import Study, size_factor_column
from pyvalid.study.fit import is_study, load_study
from pyvalid.study.run import fit_study
from pyvalid.support.errors import InputError
from pyvalid.support.options import public, take
from pyvalid.support.progress import say
from pyvalid.support.provenance import note
from pyvalid.support.wording import amount


class CheckOptions(RepeatOptions, CriteriaOptions, DataOptions):  # type: ignore[misc]
    """``min_ess`` is that of the tests."""


@public()
def check_calls(
    source: Any,
    *,
    subject: str | None = None,
    sample: str | None = None,
    condition: str | None = None,
    adjust: str | None = None,
    size_factors: str | None = None,
    group: str | None = None,
    sims: int = SIMS,
    splits: int = SPLITS,
    genes: int = GENES,
    changed: float = CHANGED,
    folds: Sequence[float] = FOLDS,
    plan: bool = True,
    subjects: int | Sequence[int] | None = None,
    cells: int | Sequence[int] | None = None,
    power: float = POWER,
    engine: str | Engine | None = None,
    false_alarm: float = FALSE_ALARM,
    **options: Unpack[CheckOptions],
) -> CheckedCalls:
    """Run the tests where the truth is known: on the real cells, with the subjects relabelled and changes planted.

    Parameters
    ----------
    source
        A fit of BASiCS or its file, to check ``differential``. Or counts, a StudyFit or its file, to check ``compare``.
    subject, sample, condition, adjust, size_factors
        For counts, as in ``compare``. Without ``condition``, all the subjects are taken to be in one.
    group
        For a study that was fitted with ``by``, the group to check.
    sims, splits
        How often to relabel the subjects with changes planted, and how often with none.
    genes
        Use at most this many genes, chosen at random.
    changed, folds
        In this share of the genes the mean changes by one of ``folds``, and in as many others the over-dispersion.
    plan
        Whether to simulate studies of other sizes, for their power. Where groups are fitted, only sizes that are named.
    subjects, cells
        The subjects, and the cells, in each group of those studies. By default they lie about the real study's.
    power
        The share of the changes that a study should find. The result says what size reaches it.
    engine
        The sampler that fits each group. Groups are fitted only if a rule or an option needs draws.
    false_alarm
        How often calls that keep their error rate may fail.

    Returns
    -------
    CheckedCalls
        Each test's verdict, false share and power, and the power of other studies.
    """
    criteria, changes = Criteria(**take(options, CriteriaOptions)), Changes(changed, tuple(folds))
    placement, seed = (
        Placement(**take(options, PlacementOptions)),
        Settings(seed=options.get("seed", Settings.seed)).seed,
    )
    chain = {name: value for name, value in take(options, ChainOptions).items() if name not in ("min_ess", "seed")}
    chain |= {} if engine is None else {"engine": engine}
    check_false_alarm(false_alarm)
    for count, name, least in [(sims, "`sims`", 2), (splits, "`splits`", 0), (genes, "`genes`", 1)]:
        check_count(count, name, least)
    if not 0 < power < 1:
        raise InputError(f"`power` is a share between 0 and 1, such as 0.8, not {power}.")
    sized = [None if each is None else np.atleast_1d(each).tolist() for each in (subjects, cells)]
    if not plan and any(sized):
        raise InputError("`subjects` and `cells` are the sizes of the planned studies, so leave out `plan=False`.")
    columns = {
        "subject": subject,
        "sample": sample,
        "condition": condition,
        "adjust": adjust,
        "size_factors": size_factors,
    }
    handling, keep_strays = None, False
    if group is not None and not is_study(source):
        raise InputError("`group` names a group of a saved study. For counts, choose the cells with `where`.")
    if is_fit(source) and not is_study(source):
        refuse_for_a_fit(columns | take(options, DataOptions))
        require_whole(fit := load_basics(source), "check-calls")
        test, facts = _test_of(fit, criteria.suited_to(fit), chain), fit.facts()
        samples, counts = Subjects.of_batches(fit.counts), replace(fit.counts, cell_table=fit.counts.cell_table[[]])
    else:
        if needs_fit := [*chain, *["offset"] * (criteria.offset != Criteria.offset)]:
            raise InputError(f"`{needs_fit[0]}` is for a fit of BASiCS, but these are counts, which `compare` tests.")
        if is_study(source):
            refuse_for_a_fit(columns | take(options, DataOptions))
            fitted = (study := load_study(source)).group(group)
            samples, counts = Subjects.of_group(study, fitted, np.arange(len(fitted.fitted)))
            own = replace(study, groups={study.group_name(group): fitted})
            handling, keep_strays = handled_alike(own) if fitted.design.changes else None, study.settings["keep_strays"]
        else:
            samples, counts, handling = _read(source, columns, take(options, DataOptions), placement.progress)
        test, facts = OnCounts(criteria.suited_to(), keep_strays), [f"{counts}."]

    rng = np.random.default_rng(seed)
    counts = replace(counts.select(genes=np.sort(rng.permutation(len(counts.genes))[:genes])), filtered_out=None)
    trials = Trials(Planter.of(counts), samples, changes, test)
    sizes = study_sizes(trials, *sized) if plan and (isinstance(test, OnCounts) or any(sized)) else []
    design = {name: np.asarray(value).tolist() for name, value in asdict(samples).items()}
    identity = {"counts": counts.digest(), **design, **asdict(changes), **test.identity()}

    def run(label: str, task: Any, count: int, **more: Any) -> Replicates:
        where = placement.within(label)
        return replicate(task, count, seed=seed, identity=identity | more, label=label, placement=where)

    planted = run("simulations", trials.planted, sims)
    halved = run("splits", trials.split, splits) if splits else None
    # `differential` has no programs or causes, and a few genes can have none.
    has_programs = not is_fit(source) and len(counts.genes) >= together.LEAST_GENES
    shared = run("programs", partial(together.trial, trials), min(sims, together.MOST_TRIALS)) if has_programs else None
    result = CheckedCalls(trials, planted, halved, None, sizes, false_alarm, facts, handling, shared, power)
    if not sizes:
        return result
    plans = Plans.of(trials, sizes, rng)
    result = replace(result, planned=(planned := run("plans", plans.study, len(sizes), sizes=sizes)))
    if any(sized) or not (further := further_sizes(result.power_curves.values(), power)):
        return result
    larger = run("larger plans", replace(plans, sizes=further).study, len(further), sizes=further)
    return replace(result, planned=planned.followed_by(larger), sizes=[*sizes, *further])


def _test_of(fit: Fit, criteria: Criteria, chain: dict[str, Any]) -> OnCounts | OnFits:
    """The default calls rest on the counts alone, so groups are fitted only for an option that concerns draws."""
    if not chain and (criteria.offset, criteria.min_ess) == (Criteria.offset, None):
        return OnCounts(criteria)
    engine = chain.pop("engine", fit.model.default_engine)
    if engine == "gibbs":  # a run that needs more draws gets the engine's own warm-up too
        chain = SHORT_RUN | ({"warmup": None} if "draws" in chain else {}) | chain
    return OnFits(criteria, basics_model(fit), Fitter.from_options(engine, chain)[0])


def _read(
    source: Any, columns: Mapping[str, Any], options: Mapping[str, Any], show: bool
) -> tuple[Subjects, Counts, Answer | None]:
    """The study's samples, the cells that ``compare`` keeps, and whether the conditions were handled alike.

    The cell table holds only the user's size factors.
    """
    if columns["subject"] is None:
        raise InputError("For counts, give `subject`: the column that holds each cell's donor, mouse or plate.")
    options = {**options, "no_spikes": True}  # `compare` also keeps a cell that has no count of them.
    counts = prepare_counts(source, tell=partial(say, show=show), need_molecules=False, **options)
    reading = {**take(options, ReadOptions), "batch": None, "min_cell_counts": options.get("min_cell_counts")}
    try:
        fitted = fit_study(source, **columns, **reading, progress=False)
    except InputError as error:  # Trials that halve each sample's cells need less of a study than a comparison does.
        handling = Answer(QUESTION, None, str(error))
    else:
        handling = handled_alike(fitted, then="compare allows for that, but these trials do not test how well.")
        if (foreign := counts.cells.isin(foreign_cells(fitted).query("left_out").index)).any():
            note(
                f"Left out {amount(foreign.sum(), 'cell')} that compare takes for doublets or another type.", show=show
            )
            counts = counts.select(cells=~foreign)
    table = counts.cell_table
    study = Study.of(
        table, **{name: columns[name] for name in ("subject", "sample", "condition", "adjust")}, search=True
    )
    for each in study.nesting.notes:
        note(f"Warning: {each}", show=show)
    given = (
        {} if columns["size_factors"] is None else {"size_factor": size_factor_column(table, columns["size_factors"])}
    )
    samples, counts = Subjects.of_study(replace(counts, cell_table=table[[]].assign(**given)), study, MIN_SAMPLE_CELLS)
    return samples, counts, None if columns["condition"] is None else handling
