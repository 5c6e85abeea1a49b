"""The words and figures of ``crosscheck``."""

from pyvalid.checks.crosscheck import figures
from pyvalid.checks.crosscheck.comparable import two_programs
from pyvalid.checks.crosscheck.result import Crosscheck
from pyvalid.checks.verdicts import SMALL_BLOCK
from pyvalid.report.methods import CONVERGENCE, of_engine, of_fit
from pyvalid.report.page import Page, Picture, Section, Table
from pyvalid.report.verdict import Verdict

_PHRASES: dict[Verdict, str] = {"fail": "differ in", "pass": "agree on", "inconclusive": "cannot be compared on"}
_ADVICE = {
    "pass": "Either fit can be used.",
    "fail": "At least one fit is wrong for those parameters, so rely on neither for them yet. Run audit on each to "
    "tell which.",
    "inconclusive": "This is not a disagreement. Run the fit with the lower ESS for longer, and compare again.",
}
_TWO_PROGRAMS = "If both pass it, then both samplers are right, and the two programs state different posteriors."


def headline(check: Crosscheck) -> str:
    found = [f"{text} {', '.join(names)}" for each, text in _PHRASES.items() if (names := check.with_verdict(each))]
    every = "every parameter that they share" if _unshared(check) else "every parameter"
    finding = f"agree on {every}" if check.verdict == "pass" else "; they ".join(found)
    return f"{' and '.join(check.names)} {finding}."


def advice(check: Crosscheck) -> str:
    programs = [_TWO_PROGRAMS] if check.verdict == "fail" and two_programs(check.fits) else []
    return " ".join([_ADVICE[check.verdict], *programs, *check.known_causes])


def _unshared(check: Crosscheck) -> list[str]:
    return [name for fit in check.fits for name in fit.model.parameters if name not in check.parameters]


def section(check: Crosscheck, title: str) -> Section:
    method = (
        "A distance is the root-mean-square difference over a block, in posterior sds, after taking "
        f"off Monte Carlo error. The margin is {check.margin:g} for means and sds, and twice that for tails, for "
        f"blocks of under {SMALL_BLOCK} and for single parameters. Fits within it fail at most "
        f"{check.false_alarm:.1%} of the time. Positive parameters are compared on the log scale."
    )
    tables, shifts = check.tables, {name: table["mean_difference"] for name, table in check.parameters.items()}
    every, sides = tables["parameters"], dict(zip(("first", "second"), check.names, strict=True))
    headers = {f"{side}_{what}": f"{name} {what}" for side, name in sides.items() for what in ("mean", "sd", "ess")}
    parts: list[str | Picture | Table] = [
        check.headline,
        *(f"{name}: {row.reason}" for name, row in check.blocks.iterrows() if row.verdict != "pass"),
        *(
            [f"Only one of the fits has {', '.join(names)}, so they are not compared."]
            if (names := _unshared(check))
            else []
        ),
        *check.known_causes,
        Table("blocks", method, tables["blocks"]),
        Picture(
            "differences",
            "Each parameter's difference in posterior mean. Dashed lines are a single parameter's margin.",
            lambda: figures.differences(check),
            "Differences between the two fits",
        ),
        Picture(
            "marginals",
            "The two posteriors of the parameter whose means differ most in each block.",
            lambda: figures.marginals(shifts, check.fits, check.names),
            "The posteriors that differ most",
        ),
        Table(
            "parameters", f"Every parameter, largest difference first ({' less '.join(check.names)}).", every, headers
        ),
    ]
    return Section(title or "Agreement", parts, check.verdict)


def page(check: Crosscheck) -> Page:
    first, second = (fit.facts() for fit in check.fits)
    summary = {"fits": check.names, "known_causes": check.known_causes, "margin": check.margin}
    return check.as_page(
        "Cross-check of two posteriors", first + second[first[0] == second[0] :], check.fits[0].model, **summary
    )


def methods(result: Crosscheck) -> str:
    return (
        f"{of_fit(result.fits[0])} Its posterior was compared, parameter by parameter, with that of a fit by "
        f"{of_engine(result.fits[1].run.engine)}, allowing for Monte Carlo error, with a margin of {result.margin:g} "
        f"posterior sd and a false-alarm rate of {result.false_alarm * 100:g}%. {CONVERGENCE}"
    )
