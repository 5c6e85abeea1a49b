"""The report of ``validate``: an answer to each question, above the section that holds its evidence.

An answer is made of its checks' own headlines, so that it cannot say other than their sections do.
"""

from dataclasses import replace

from pyvalid.checks.crosscheck.result import Crosscheck
from pyvalid.checks.validate.comparisons import Crosschecks
from pyvalid.checks.validate.result import Validation
from pyvalid.checks.verdicts import USABLE_ESS
from pyvalid.report.methods import CONVERGENCE, of_fit
from pyvalid.report.page import Answer, Page, Section

_QUESTIONS = {
    "fit": "Has our fit converged to the stated posterior?",
    "basics": "Does BASiCS agree about the genes?",
    "ppc": "Does the model describe the data?",
    "sensitivity": "Do the genes' estimates hold under other priors?",
    "vi": "Could the approximate engine vi be used for the genes?",
}
_NOT_THE_LISTS = (
    " This did not check the default gene lists of variable, differential or compare, which come from another model, "
    'not from these draws. For a comparison, run "pyvalid validate COUNTS --condition COLUMN --subject COLUMN".'
)
_REPORT_IT = (
    "Please report it, with summary.json, which names a few genes and cells but holds no counts. fit.nc would help, "
    "but send it only if you may share its counts, its cells' names and the columns that this command used."
)


def page(result: Validation) -> Page:
    compared, base = result.comparisons, result.summary.page()
    convergence, estimates = base.sections
    sections = {"convergence": convergence, "audit": result.audit.section().prefixed("audit")}
    sections |= {key: _comparison(compared, key, check) for key, check in compared.by_name.items()}
    # On a sample, "refit" keeps a reader from taking a comparison for one of the saved fit.
    where = f"In a refit of {result.sample}: " if result.sample else ""
    answers = {
        "fit": Answer(_QUESTIONS["fit"], result.verdict, _our_text(result, where), sections[_decider(result)].title),
        "basics": Answer(_QUESTIONS["basics"], compared.stock_verdict, _basics_text(compared, where)),
    }
    if compared.stock is not None:
        sections["basics"] = replace(sections["basics"], verdict=compared.stock_verdict)
        answers["basics"] = replace(answers["basics"], section=sections["basics"].title)
    for key, check in result.checks.items():
        if isinstance(check, str):
            answers[key] = Answer(_QUESTIONS[key], None, check)
        else:
            sections[key] = check.section().prefixed(key)
            text = check.headline if check.verdict == "pass" else f"{check.headline} {check.advice}"
            answers[key] = Answer(_QUESTIONS[key], check.verdict, where * (key == "vi") + text, sections[key].title)
    headline, advice = _finding(result)
    if result.verdict == "pass" and any(answer.verdict == "fail" for answer in answers.values()):
        advice += ' A "no" does not mean that it was computed wrongly. It says which results to read with care.'
    advice += _NOT_THE_LISTS
    sample = f"The comparisons refit a random sample of {result.sample} (--r-genes and --r-cells change that)."
    return Page(
        title="Validation of a BASiCS fit",
        verdict=result.verdict,
        headline=headline,
        advice=advice,
        answers=list(answers.values()),
        facts=[*["These are built-in simulated data."] * result.example, *base.facts, *[sample] * bool(result.sample)],
        terms=base.terms,
        sections=[*sections.values(), estimates],
        summary={
            "parameters": {name: {"verdict": verdict} for name, verdict in result.block_verdicts.items()},
            "questions": {key: answer.summary for key, answer in answers.items()},
            "r": "live" if not compared.without_r else "recorded" if compared.stock else "not run",
            "audit": {"verdict": result.audit.verdict, "parameters": result.audit.blocks.to_dict("index")},
            "comparisons": {
                key: {"verdict": check.verdict, "parameters": check.blocks.to_dict("index")}
                for key, check in compared.by_name.items()
            },
        },
    )


def _decider(result: Validation) -> str:
    """The key of the section that decided the verdict."""
    if result.verdict == "fail" and result.audit.verdict != "fail":
        return "nuts" if result.comparisons.nuts.verdict == "fail" else [*result.comparisons.by_name][-1]
    return "audit" if result.fit.converged or result.verdict == "fail" else "convergence"


def _finding(result: Validation) -> tuple[str, str]:
    """The headline, and what to do."""
    if result.verdict == "pass":
        return (
            "The fit has converged, and its own draws pass an audit against the stated posterior.",
            "Use the fit, which is saved beside the report.",
        )
    if result.verdict == "inconclusive":
        if not result.fit.converged:
            return result.summary.headline, result.summary.advice
        return "The fit has converged, but its audit could not rule out a fault.", "Run again with more --draws."
    if _decider(result) == "audit":
        finding = "The fit's draws do not come from the stated posterior. Do not use it."
    else:
        finding = "An exact sampler finds another posterior than this fit's engine does. Do not use the fit."
    ours = result.fit.run.engine in ("gibbs", "nuts")
    step = _REPORT_IT if ours else "Fit with --engine gibbs, which is exact."
    cause = "This points to a sampler, not to your data. The other answers rest on its draws, so they may be wrong too."
    return finding, " ".join([cause, step, *result.audit.known_causes])


def _our_text(result: Validation, where: str) -> str:
    compared = result.comparisons
    parts = [str(result.fit.convergence), result.audit.headline, where + compared.nuts.headline]
    if compared.control is not None and compared.control is not compared.stock:
        parts.append(f"Without the regression, where BASiCS is exact, {compared.control.headline}")
    elif compared.control is not None and compared.control.verdict == "fail":
        parts.append(f"BASiCS is exact for this model, and {compared.control.headline}")
    return " ".join(parts)


def _basics_text(compared: Crosschecks, where: str) -> str:
    if (stock := compared.stock) is None:
        return f"R did not run, so only the JAX-side checks were made. {compared.without_r}"
    text = where + stock.headline
    if compared.without_r:
        return f"R did not run, so this is a chain recorded from real BASiCS on the same data. {text}"
    if stock.verdict == "fail" and stock is not compared.control:
        cause = "Its section names the known cause." if stock.known_causes else "No known cause matches."
        return f"{text} BASiCS is not exact for this model, so this does not count against our fit. {cause}"
    if stock.verdict == "inconclusive":
        return f"{text} That is no disagreement: the chains are too short to tell. More --r-iterations may settle it."
    return text


def _comparison(compared: Crosschecks, key: str, check: Crosscheck) -> Section:
    titles = {
        "nuts": f"Against {check.names[1]}",
        "basics": "Against a chain recorded from real BASiCS" if compared.without_r else "Against BASiCS",
        "control": "Against BASiCS without the regression (a control)",
    }
    section, (ours, other) = check.section(titles[key]).prefixed(key), check.fits
    about = [
        other.facts()[0],
        f"Engine {other.run.engine}: {other.draws.sizes['chain']} x {other.draws.sizes['draw']:,} draws.",
    ]
    if other.convergence.divergences:
        about.append(f"{other.convergence.divergences:,} of its trajectories diverged, so it may have missed a tail.")
    if other.convergence.least_ess < other.convergence.min_ess:
        about.append(
            f"They are too few to use as a fit (the least ESS is {other.convergence.least_ess:,.0f}), but a parameter "
            f"can be compared from an ESS of {USABLE_ESS}, since the comparison allows for Monte Carlo error."
        )
    if {ours.run.engine, other.run.engine} == {"gibbs", "nuts"}:
        about.append("gibbs and nuts share one density, so this tests their moves. The audit tests that density.")
    return replace(section, parts=[section.parts[0], " ".join([*about, *other.run.notes]), *section.parts[1:]])


def methods(result: Validation) -> str:
    checks = {
        "ppc": "the counts were compared with the posterior's predictions (Gelman and Shalizi 2013)",
        "sensitivity": "other priors were tried",
        "vi": "a variational approximation was compared with the draws",
    }
    made = [words for name, words in checks.items() if not isinstance(result.checks.get(name, ""), str)]
    return (
        f"{of_fit(result.fit)} {CONVERGENCE} The draws were tested against the stated posterior by Stein's identities "
        "(Gorham and Mackey 2015), and compared with those of the No-U-Turn sampler (Hoffman and Gelman 2014)."
    ) + f" In addition, {'; '.join(made)}." * bool(made)
