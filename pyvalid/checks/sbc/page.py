"""The words and figures of ``sbc``'s report."""

from pyvalid.checks.repeats import failure_parts
from pyvalid.checks.sbc import figures
from pyvalid.checks.sbc.result import Calibration
from pyvalid.posterior.exchange import LOG_LIKELIHOOD
from pyvalid.report.page import Page, Picture, Section, Table


def headline(result: Calibration) -> str:
    over = f"{len(result.runs.records):,} simulations"
    if result.verdict == "pass":
        return f"{result.engine} is calibrated for every parameter and the log-likelihood, over {over}."
    if result.verdict == "fail":
        return f"{result.engine} is not calibrated over {over}. Its draws are {result.readings('fail')}."
    return f"The {over} of {result.engine} show no fault, but cannot rule one out: {result.readings('inconclusive')}."


def advice(result: Calibration) -> str:
    if result.verdict == "pass":
        return "The engine samples this model correctly. Whether the model suits your data is a question for ppc."
    if result.verdict == "inconclusive":
        return "Run more --sims, or longer chains if the ESS is short. Look at any failed fits."
    if result.design.drop_empty_cells:
        return "Dropping cells by their counts biases even an exact engine. Run again without --drop-empty-cells."
    if result.miscalibrated == [LOG_LIKELIHOOD]:
        return "The draws do not fit the counts as the truth does. The engine may ignore data, or correlations."
    return "Do not rely on this engine's intervals for those parameters. Compare with another engine, such as nuts."


def section(result: Calibration, title: str) -> Section:
    method = (
        "Each simulation draws parameters from the prior and counts from the model, fits them, and ranks the truth "
        "among the draws. A right engine gives uniform ranks, with a mean of 0.5. shift_sd is the draws' bias in "
        "posterior sds, and width_ratio their sd over the right one. p_pooled tests every gene or cell together, "
        f"and p_first the first alone. A right engine fails at most {result.false_alarm:.1%} of the time."
    )
    shapes = (
        "A right engine stays inside the 95% simultaneous band. A hump above it means draws that are too high, and "
        "a dip too low. Up and then down means too narrow, and down and then up too wide."
    )
    ranks, tables = result.ranks, result.tables
    parts: list[str | Picture | Table] = [
        result.headline,
        Table("blocks", method, result.blocks),
        Picture("pooled", f"Ranks of every gene and cell. {shapes}", lambda: figures.pooled(ranks)),
        Picture("first", "The same for the first gene and cell alone.", lambda: figures.first(ranks)),
        Picture("histograms", "Ranks of every gene and cell: flat is right.", lambda: figures.histogram(ranks)),
        Table("parameters", "Each parameter alone, least uniform first.", tables["parameters"]),
        Table("simulations", "Each fit. Iterations leave out the warm-up and earlier tries.", tables["simulations"]),
        *failure_parts(result.runs),
    ]
    return Section(title or "Calibration", parts, result.verdict)


def page(result: Calibration) -> Page:
    runs, design, reruns = result.runs, result.design, int((result.runs.stack("reruns") > 0).sum())
    rule = f"Engine {result.engine}: {reruns:,} fits were run again to reach an ESS of {result.min_ess:g}. {runs}"
    summary = {"engine": result.engine, "sims": len(runs.records), "failed_fits": len(runs.failures)}
    facts = [*design.facts(), rule]
    return result.as_page("Simulation-based calibration", facts, design.model, **summary, rerun_fits=reruns)
