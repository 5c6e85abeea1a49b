"""The words and figures of ``recovery``'s report."""

from functools import partial

from pyvalid.checks.recovery import figures
from pyvalid.checks.recovery.estimates import BAND
from pyvalid.checks.recovery.result import Recovery
from pyvalid.checks.repeats import DIVERGENCE_ADVICE, diverged, divergence_note, failure_parts, too_many_diverged
from pyvalid.checks.user_functions import SIMULATOR_ADVICE
from pyvalid.checks.verdicts import main_blocks
from pyvalid.report.methods import of_engine, of_model
from pyvalid.report.page import Page, Picture, Section, Table

_ADVICE = {
    "pass": "Report intervals: the figures show how far even a right estimate is from the truth.",
    "fail": "Do not rely on this engine's intervals for those parameters. sbc will say which way they are off.",
    "inconclusive": "Run more --sims, or longer chains if the ESS is short. Look at any failed fits.",
}


def headline(result: Recovery) -> str:
    return _finding(result) + divergence_note(result.runs, result.refits) + result.design.caveat()


def _finding(result: Recovery) -> str:
    over = f"{len(result.runs.records):,} simulated data sets"
    if result.verdict == "pass":
        coverage = result.blocks.loc[main_blocks(result.design.parameters), "coverage_89"]
        shares = ", ".join(f"{share:.0%} for {name}" for name, share in coverage.items())
        return f"The 89% intervals of {result.engine} hold the truth as often as they should over {over}: {shares}."
    if result.verdict == "fail":
        return f"Over {over}, {result.engine} gives {result.readings('fail')}."
    return f"Recovery by {result.engine} over {over} cannot be judged in full: {result.readings('inconclusive')}."


def advice(result: Recovery) -> str:
    if result.verdict == "inconclusive" and too_many_diverged(result.runs, result.refits):
        return DIVERGENCE_ADVICE
    if result.verdict == "fail" and result.design.simulator is not None:
        return SIMULATOR_ADVICE
    return _ADVICE[result.verdict]


def best_estimates(result: Recovery, name: str) -> str:
    """Which point estimate of a block to use, in one or two sentences."""
    table = result.estimates.loc[name].rename(lambda kind: kind.replace("_", " "))
    kinds = {"rms_error": "squared", "absolute_error": "absolute", "rms_log_error": "log"}
    errors = table.reindex(columns=list(kinds)).dropna(axis=1)
    if errors.empty:
        return f"There are no estimates of {name}."
    least = ", ".join(f"the {errors[column].idxmin()} has the least {kinds[column]} error" for column in errors)
    text = f"For {name}, {least}."
    if "rank_correlation" in table and table["rank_correlation"].notna().all():
        ranking = table["rank_correlation"]
        clear = ranking.max() - ranking["median"] > 3 * table.loc[ranking.idxmax(), "rank_gain_se"]
        text += (
            f" The {ranking.idxmax()} ranks best ({ranking.max():.3f}, the median {ranking['median']:.3f})."
            if clear
            else f" None ranks clearly better than the median (correlation {ranking['median']:.2f} with the truth)."
        )
    return text


def section(result: Recovery, title: str) -> Section:
    tables = {name: result.parameters[name] for name in main_blocks(result.design.parameters)}
    positive = {name: result.design.parameters[name].positive for name in tables}
    medians = {name: result.refits.stack(name) for name in tables}
    truths = {name: result.runs.stack(f"truth.{name}")[0] for name in tables}
    labels = {name: result.design.labels(name, len(truth)) for name, truth in truths.items()}
    method = (
        "How often the 50% and 89% highest-density intervals hold the truth, over every data set. median_spread_sd "
        "is how much a typical median varies between runs on the same data, in posterior sds. A right engine fails "
        f"at most {result.false_alarm:.1%} of the time."
    )
    first = "The first data set, in order of posterior median. About 11% of the truths should miss the thin line."
    refits = (
        f"Posterior medians from {len(result.refits.records):,} runs on the first data set. Dashed lines are {BAND:.0%}"
        " from the truth. Distance from the diagonal is the data's limit, and a column's height the sampler's noise."
    )
    parts: list[str | Picture | Table] = [
        result.headline,
        Table("blocks", method, result.blocks),
        Picture(
            "intervals",
            first,
            partial(figures.intervals, tables, positive),
            "Estimates and intervals against the truth",
        ),
        Picture(
            "medians",
            refits,
            partial(figures.medians, truths, medians, positive, BAND, labels=labels),
            "Medians of repeated fits",
        ),
        *(best_estimates(result, name) for name in tables),
        Table("estimates", "Point estimates against the truth, averaged over the data sets.", result.estimates),
        Table("parameters", "The first data set.", result.tables["parameters"]),
        *failure_parts(result.runs),
        *failure_parts(result.refits, "failed-refits"),
    ]
    return Section(title or "Recovery", parts, result.verdict)


def page(result: Recovery) -> Page:
    runs, refits, design = result.runs, result.refits, result.design
    facts = [*design.facts(), f"Engine {result.engine}. New data sets: {runs} Runs on the first: {refits}"]
    failed = len(runs.failures) + len(refits.failures)
    sizes = {"sims": len(runs.records), "replicates": len(refits.records), "failed_fits": failed}
    sizes["divergent_fits"] = diverged(runs, refits)
    return result.as_page("Recovery of known parameters", facts, design.model, engine=result.engine, **sizes)


def methods(result: Recovery) -> str:
    return (
        f"Following Li et al. 2021, {len(result.runs.records):,} data sets were simulated from "
        f"{of_model(result.simulation.model)} and fitted by {of_engine(result.engine)}. Estimates and intervals were "
        f"compared with the parameters that made the data, at a false-alarm rate of {result.false_alarm * 100:g}%."
    )
