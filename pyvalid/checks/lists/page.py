"""The report of ``validate`` on a study: an answer to each question, above the section that holds its evidence."""

from dataclasses import replace
from functools import partial

from pyvalid.analysis.calls.changes import QUANTITIES
from pyvalid.analysis.compare import page as compare_page
from pyvalid.checks.calls.scores import MARGIN
from pyvalid.checks.lists import basics, figures, misfit, nuts, planted, priors
from pyvalid.checks.lists.answers import QUESTIONS
from pyvalid.checks.lists.finding import Finding
from pyvalid.checks.lists.result import ListValidation
from pyvalid.report.page import Answer, Page, Picture, Section, Table
from pyvalid.support.wording import amount

_LABELLINGS = "Other labellings"
_TERMS = {
    "call": "a gene that a list reports as changed",
    "sample": "the cells of one subject in one condition",
    "over-dispersion": "how much more a gene varies from cell to cell than counting alone explains",
    "residual over-dispersion": "the same, less what is usual at the gene's mean",
    "prior": "what the model assumes about a gene before it sees that gene's counts",
}
# For each question: how it is judged, and the captions of its two tables.
_EVIDENCE = {
    "nuts": (
        "The lists come from a fast approximation. NUTS samples the same model exactly, under the same priors. "
        f"A gene is off if, beyond NUTS's own error, its estimate differs by {nuts.SHIFT} sd, its interval's width "
        f"{nuts.WIDTH}-fold or its prob by {nuts.PROB}. A list fails if that weakens a call, if it is so in over "
        f"{nuts.MOST_OFF:.0%} of its rows, or if the typical width differs {nuts.TYPICAL_WIDTH}-fold.",
        "Each test.",
        "shift is our estimate less NUTS's, in sds, and width is our interval's over NUTS's. plain_gap is how "
        "far the log-likelihood that NUTS followed is from that of the model's plain program, count by count.",
    ),
    "basics": (
        "Within one sample, BASiCS has the same model of the counts. It finds its own size factors, so means agree "
        f"up to a common factor. {basics.LEAST_AGREEING:.0%} of the genes must agree within {basics.SDS} sds, and the "
        f"typical over-dispersion within {basics.TYPICAL_RATIO}-fold. Genes with stray counts there are left out.",
        "The mean (mu) and the over-dispersion (delta).",
        "Each gene's two estimates, and their distance in sds.",
    ),
    "misfit": (
        f"A gene is misshapen if surely over {misfit.MISPLACED:.0%} of its cells have other counts than a negative "
        f"binomial with its samples' own mu and delta gives. At most {misfit.MOST_MISSHAPEN:.0%} of the genes, and "
        f"of the calls of variability, may be. A sample stands apart if its genes lie {misfit.MOST_SCATTER:g} times as "
        f"far from the model as the typical one's do. Such samples may hold {misfit.MOST_ODD_SHARE:.0%} of a group's "
        "squared distances.",
        "How many genes or samples were judged, and how many are odd.",
        "Each gene's share of misplaced cells.",
    ),
    "priors": (
        f"The calls were made again, supposing in turn that: {'; '.join(priors.ALTERNATIVES.values())}. A call is "
        f"lost if its probability falls below a half, and a list fails if it loses over {priors.MOST_LOST:.0%}.",
        "Each test.",
        "Each call's probability under each prior.",
    ),
    "planted": (
        f"In each of {planted.TRIALS} trials the subjects were split in two groups that differ by chance, and changes "
        "were planted in their real counts. A test fails if its false share (fdr) is surely above the stated one, and "
        f"passes if it is surely below {MARGIN} times that. check-calls makes more trials. An artefact that goes with "
        "the real condition is not seen here.",
        "All trials together. power is the share of the planted changes that was found.",
        "Power by the size of the change and the gene's mean count.",
    ),
}


def page(result: ListValidation) -> Page:
    answers, tables = {}, result.tables
    sections = []
    for key, finding in result.findings.items():
        question = QUESTIONS[key]
        if isinstance(finding, str):
            answers[key] = Answer(question.words, None, finding)
        else:
            answers[key] = Answer(question.words, finding.verdict, question.answer(finding, result), question.section)
            sections.append(_section(key, finding, result))
    answers |= {f"labellings-{test}": replace(each, section=_LABELLINGS) for test, each in result.labellings.items()}
    answers["handling"] = result.handling
    relabelled = Table("relabelled", "Calls among the same genes, under each labelling.", tables["relabelled"])
    shuffling = "The subjects were given other conditions, as unlike the real ones as can be, and tested again."
    sections.append(Section(_LABELLINGS, [shuffling, relabelled]))
    sections.append(
        Section("The lists", [Table("tests", "What was judged. compare writes the lists.", tables["tests"])])
    )
    return Page(
        title="Validation of gene lists",
        verdict=result.verdict,
        headline=_headline(result),
        advice=_advice(result),
        answers=[*answers.values()],
        design=result.study.read_back(),
        terms=_TERMS,
        sections=sections,
        grouping=result.comparison.by or "group",
        summary={
            **result.comparison.settings,
            "called": _calls(result),
            "questions": {key: answer.summary for key, answer in answers.items()},
            "findings": {key: tables[key].to_dict("index") for key in QUESTIONS if key in tables},
        },
    )


def methods(result: ListValidation) -> str:
    done = {
        "nuts": "the posteriors of the top calls and of other genes were compared with NUTS (Hoffman and Gelman 2014)",
        "basics": "one sample's means and over-dispersions were compared with BASiCS (Vallejos et al. 2015)",
        "misfit": "the counts were compared with the fitted negative binomials, and each sample with the others",
        "priors": f"the calls were repeated under {len(priors.ALTERNATIVES)} other priors",
        "planted": "the false discovery rate was measured with changes planted in the real counts",
    }
    steps = "; ".join(words for key, words in done.items() if result.verdicts[key])
    checked = f"The lists of genes were then checked: {steps}. The verdict was: {result.verdict}."
    return f"{compare_page.methods(result.comparison)} {checked}"


def _calls(result: ListValidation) -> dict[str, int]:
    return {test: int(result.comparison.tests.loc[[test], "called"].sum()) for test in QUANTITIES}


def _headline(result: ListValidation) -> str:
    verdicts = [*result.verdicts.values()]
    finding = {
        "pass": "No check found fault with these lists.",
        "fail": f"{amount(verdicts.count('fail'), 'check')} of {len(verdicts)} found fault with these lists.",
        "inconclusive": "No check found fault with these lists, but "
        + ("the conditions were not handled alike." if result.verdicts["nuts"] == "pass" else "NUTS did not settle."),
    }[result.verdict]
    *some, last = (f"{calls:,} in {QUANTITIES[test].title}" for test, calls in _calls(result).items())
    return f"{finding} Their calls are {', '.join(some)} and {last}."


def _advice(result: ListValidation) -> str:
    verdicts = result.verdicts
    if result.verdict == "fail":
        advice = [question.advice for key, question in QUESTIONS.items() if verdicts[key] == "fail"]
        if any(each.verdict == "fail" for each in result.labellings.values()):
            advice.append(
                "Where other labellings give as many calls, chance differences between subjects may explain them."
            )
        return " ".join(advice)
    if result.verdict == "inconclusive":
        if verdicts["nuts"] != "pass":
            return "Run it again with another --seed."
        return "Confirm the calls that matter in samples that were handled alike. compare's report has the details."
    unsettled = sum(verdict != "pass" for verdict in verdicts.values())
    rest = f" {amount(unsettled, 'check')} could not be settled here." * bool(unsettled)
    return f"Use the lists of compare, but a gene with no call may still have changed.{rest}"


def _section(key: str, finding: Finding, result: ListValidation) -> Section:
    how, of_rows, of_details = _EVIDENCE[key]
    caption = "Points on the lines agree, and crosses do not."
    more: dict[str, list[Picture | Table]] = {
        "nuts": [Picture("nuts", caption, partial(figures.against_nuts, finding.details))],
        "basics": [Picture("basics", caption, partial(figures.against_basics, finding.details, basics.SDS))],
        "misfit": [Table("samples", "Each sample's distance from the model, over the typical one's.", result.samples)],
    }
    tables = Table(key, of_rows, finding.rows), Table(f"{key}-details", of_details, finding.details)
    return Section(QUESTIONS[key].section, [how, tables[0], *more.get(key, []), tables[1]], finding.verdict)
