"""The words and figures of ``sbc``'s report."""

from functools import partial

from pyvalid.checks.candidates import LOG_LIKELIHOOD
from pyvalid.checks.repeats import DIVERGENCE_ADVICE, diverged, divergence_note, failure_parts, too_many_diverged
from pyvalid.checks.sbc import figures
from pyvalid.checks.sbc.posterior import ESS_PER_SIM
from pyvalid.checks.sbc.result import Calibration
from pyvalid.checks.user_functions import SIMULATOR_ADVICE
from pyvalid.report.methods import of_engine
from pyvalid.report.page import Page, Picture, Section, Table

_ALWAYS_TESTED = "every parameter and the log-likelihood"
_FROM_PRIOR = "Each simulation draws parameters from the prior and counts from the model, fits them,"
_FROM_FIT = (
    "Each simulation takes parameters from the fit, simulates more data with them, fits the observed and the simulated "
    "data together,"
)
_SHAPES = (
    "A right engine stays inside the 95% simultaneous band. A hump above it means draws that are too high, and "
    "a dip too low. Up and then down means too narrow, and down and then up too wide."
)
_CONTRACTION = (
    "A point is one parameter in one simulation. A contraction near 1 means that the simulated data decide it, and "
    "near 0 that they teach little; any below -1 is drawn at -1. "
    "A right engine's z-scores are centred on 0, with about 95% between the lines."
)


def headline(result: Calibration) -> str:
    return _finding(result) + divergence_note(result.runs) + result.design.caveat()


def _finding(result: Calibration) -> str:
    over = f"{len(result.runs.records):,} simulations" + " near the fit's data" * result.near_data
    if result.verdict == "pass":
        own = ", ".join(name for name in result.names if name not in result.design.names)
        tested = f"every parameter, the log-likelihood and your quantities ({own})" if own else _ALWAYS_TESTED
        return f"{result.engine} is calibrated for {tested}, over {over}."
    if result.verdict == "fail":
        return f"{result.engine} is not calibrated over {over}. Its draws are {result.readings('fail')}."
    if result.truths_are_wrong:
        return f"The {over} cannot vouch for {result.engine}, since their truths come from a wrong fit."
    return f"The {over} show no fault in {result.engine}, but cannot rule one out: {result.readings('inconclusive')}."


def advice(result: Calibration) -> str:
    if result.verdict == "pass" and result.near_data:
        return "A wrong prior that the fit and the engine share would not show in the ranks. Only audit can see that."
    if result.verdict == "pass":
        return "The engine samples this model correctly. Whether the model suits your data is a question for ppc."
    if result.truths_are_wrong and not result.scarce:
        return "The fit is wrong, and so is the engine if it made the fit. To test another engine, give a right fit."
    if result.verdict == "inconclusive":
        if too_many_diverged(result.runs):
            return DIVERGENCE_ADVICE
        if result.scarce:
            return f"Fit the data again with --min-ess {ESS_PER_SIM * len(result.runs.records)}, to judge every block."
        if result.design.omitted and LOG_LIKELIHOOD not in result.ranks:
            return "Let the simulator give every block that the likelihood needs, or an engine could ignore the data."
        return "Run more --sims, or longer chains if the ESS is short. Look at any failed fits."
    if result.design.drop_empty_cells:
        return "Dropping cells by their counts biases even an exact engine. Run again without --drop-empty-cells."
    if result.design.simulator is not None:
        return SIMULATOR_ADVICE
    if result.near_data:
        return "Either this engine or the fit itself is wrong for those parameters. audit tests the fit's draws alone."
    if result.miscalibrated == [LOG_LIKELIHOOD]:
        return "The draws do not fit the counts as the truth does. The engine may ignore data, or correlations."
    return "Do not rely on this engine's intervals for those parameters. Compare with another engine, such as nuts."


def section(result: Calibration, title: str) -> Section:
    method = (
        f"{_FROM_FIT if result.near_data else _FROM_PRIOR} and ranks the truth "
        "among the draws. A right engine gives uniform ranks, with a mean of 0.5. shift_sd is the draws' bias in "
        "posterior sds, and width_ratio their sd over the right one. p_pooled tests every gene or cell together, "
        f"and p_first the first alone. A right engine fails at most {result.false_alarm:.1%} of the time."
    )
    ranks, tables = result.ranks, result.tables
    parts: list[str | Picture | Table] = [
        result.headline,
        Table("blocks", method, result.blocks),
        Picture(
            "pooled",
            f"Ranks of every gene and cell. {_SHAPES}",
            partial(figures.pooled, ranks),
            "Ranks of the truth, in all genes and cells",
        ),
        Picture(
            "first",
            "The same for the first gene and cell alone.",
            partial(figures.first, ranks),
            "Ranks of the truth, in the first gene and cell",
        ),
        Picture(
            "histograms",
            "Ranks of every gene and cell: flat is right.",
            partial(figures.histogram, ranks),
            "Histograms of the ranks",
        ),
        Picture(
            "contraction", _CONTRACTION, partial(figures.contraction, result.contractions), "Contraction and z-scores"
        ),
        Table("parameters", "Each parameter alone, least uniform first.", tables["parameters"]),
        Table("simulations", "Each fit. Iterations leave out the warm-up and earlier tries.", tables["simulations"]),
        *failure_parts(result.runs),
    ]
    return Section(title or "Calibration", parts, result.verdict)


def page(result: Calibration) -> Page:
    runs, design, reruns = result.runs, result.design, int((result.runs.stack("reruns") > 0).sum())
    rule = f"Engine {result.engine}: {reruns:,} fits were run again to reach an ESS of {result.min_ess:g}. {runs}"
    summary = {"engine": result.engine, "sims": len(runs.records), "failed_fits": len(runs.failures)}
    summary |= {"rerun_fits": reruns, "divergent_fits": diverged(runs), "posterior": result.near_data}
    title = "Posterior simulation-based calibration" if result.near_data else "Simulation-based calibration"
    return result.as_page(title, [*design.facts(), rule], design.model, **summary)


def methods(result: Calibration) -> str:
    return (
        f"Simulation-based calibration (Talts et al. 2018) of {of_engine(result.engine)} used "
        f"{len(result.runs.records):,} simulated data sets. The ranks of the true values among the posterior draws "
        f"were tested for uniformity (Säilynoja et al. 2022), at a false-alarm rate of {result.false_alarm * 100:g}%. "
        "Contraction and z-scores follow Schad et al. 2021."
    )
