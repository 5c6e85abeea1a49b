"""The report of ``validate``: an answer to each question, above the section that holds its evidence."""

from dataclasses import replace

from pyvalid.checks.validate.comparisons import Crosschecks
from pyvalid.checks.validate.result import Validation
from pyvalid.report.page import Answer, Page

_HEADLINES = {
    "pass": "The fit has converged, and independent samplers confirm its posterior.",
    "fail": "The fit's posterior differs from an independent sampler's. Do not use it.",
    "inconclusive": "There is too little evidence yet to trust the fit.",
}
_QUESTIONS = {
    "ppc": "Does the model describe the data?",
    "sensitivity": "Do the estimates hold under other priors?",
    "vi": "Could the approximate engine vi be used instead?",
}
_ADVICE = {
    "pass": 'Use the fit, which is saved beside the report: "pyvalid variable fit.nc" finds its variable genes. A "no" '
    "below does not mean that it was computed wrongly. It says which results to read with care.",
    "fail": "This points to a fault in a sampler, not in your data. Please report it, with this folder.",
    "inconclusive": "Do not rely on it yet. Run again with more --draws or a higher --min-ess.",
}


def page(result: Validation) -> Page:
    compared, base = result.comparisons, result.summary.page()
    titles = {
        "nuts": f"Against {compared.nuts.names[1]}",
        "basics": "Against a chain recorded from real BASiCS" if compared.without_r else "Against BASiCS",
        "control": "Against BASiCS without the regression (a control)",
    }
    (convergence, estimates), sections = base.sections, []
    for key, check in compared.by_name.items():
        section = check.section(titles[key]).prefixed(key)
        sections.append(replace(section, parts=[" ".join(check.fits[1].facts()), *section.parts]))
    refuted = compared.nuts.verdict == "pass" and result.verdict == "fail"
    doubted = titles[[*compared.by_name][-1] if refuted else "nuts"] if result.fit.converged else convergence.title
    answers = {"fit": _our_answer(result, doubted), "basics": _basics_answer(compared, titles["basics"])}
    for key, other in result.checks.items():
        if isinstance(other, str):
            answers[key] = Answer(_QUESTIONS[key], None, other)
        else:
            sections.append(other.section().prefixed(key))
            text = other.headline if other.verdict == "pass" else f"{other.headline} {other.advice}"
            answers[key] = Answer(_QUESTIONS[key], other.verdict, text, sections[-1].title)
    return Page(
        title="Validation of a BASiCS fit",
        verdict=result.verdict,
        headline=_HEADLINES[result.verdict],
        advice=_ADVICE[result.verdict],
        answers=list(answers.values()),
        facts=[*base.facts, result.statement],
        terms=base.terms,
        sections=[convergence, *sections, estimates],
        summary={
            "parameters": {name: {"verdict": verdict} for name, verdict in result.block_verdicts.items()},
            "questions": {key: answer.summary for key, answer in answers.items()},
            "r": "live" if not compared.without_r else "recorded" if compared.stock else "not run",
            "comparisons": {
                key: {"verdict": check.verdict, "parameters": check.blocks.to_dict("index")}
                for key, check in compared.by_name.items()
            },
        },
    )


def _our_answer(result: Validation, section: str) -> Answer:
    compared = result.comparisons
    text = f"{result.fit.convergence} {compared.nuts.headline}"
    if compared.control is not None:
        which = "With a recorded chain" if compared.without_r else "Where BASiCS is known to be exact"
        text += f" {which}, {compared.control.headline}"
    return Answer("Is our fit converged and correct?", result.verdict, text, section)


def _basics_answer(compared: Crosschecks, section: str) -> Answer:
    question = "Does stock BASiCS agree?"
    if compared.stock is None:
        return Answer(question, None, f"R did not run, so only the JAX-side checks were made. {compared.without_r}")
    text = compared.stock.headline
    if compared.without_r:
        text = f"R did not run, so this is a chain recorded from real BASiCS on the same data. {text}"
    elif compared.stock.verdict == "fail" and compared.stock is not compared.control:
        text += " BASiCS is known to depart from its own model in this variant, so this does not count against our fit."
    elif compared.stock.verdict == "inconclusive":
        text += " Its section below says why for each. More --r-iterations may settle it."
    return Answer(question, compared.stock.verdict, text, section)
