"""The result of ``validate``: separate answers to separate questions."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from pyvalid.checks.crosscheck.run import Crosscheck
from pyvalid.checks.summary.run import Summary, summary
from pyvalid.checks.validate.comparisons import Comparisons
from pyvalid.checks.verdicts import BlockCheck
from pyvalid.posterior.fit import Fit
from pyvalid.report import glossary
from pyvalid.report.page import Answer, Page, Section
from pyvalid.report.result import Result
from pyvalid.report.verdict import Verdict, worst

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


@dataclass(frozen=True, eq=False, repr=False)
class Validation(Result):
    fit: Fit
    statement: str
    """What the comparisons were made on."""
    comparisons: Comparisons
    checks: Mapping[str, BlockCheck | str]
    """``ppc``, ``sensitivity`` and ``vi``: each one's result, or why it could not be made."""

    @property
    def block_verdicts(self) -> dict[str, Verdict]:
        """Whether each block has converged and is confirmed.

        BASiCS mixes too slowly to confirm every block, so the control against it can only take a pass away.
        """
        nuts, control = self.comparisons.nuts, self.comparisons.control
        refuted = control.with_verdict("fail") if control else []
        return {
            name: worst(
                [
                    "inconclusive" if self.fit.convergence.unconverged(name).any() else "pass",
                    nuts.blocks.at[name, "verdict"],
                    "fail" if name in refuted else "pass",
                ]
            )
            for name in self.fit.model.parameters
        }

    @property
    def verdict(self) -> Verdict:
        """Is our fit converged and correct? Neither a misfit of the model nor a known fault of BASiCS changes this."""
        return worst(self.block_verdicts.values())

    @cached_property
    def _summary(self) -> Summary:
        return summary(self.fit)

    def write(self, folder: Path) -> None:
        super().write(folder)
        self.fit.save(folder / "fit.nc")

    def page(self) -> Page:
        compared, (convergence, estimates) = self.comparisons, self._summary.page().sections
        source = "a chain recorded from real BASiCS" if compared.recorded else "BASiCS"
        shown: dict[str, tuple[str, Crosscheck | None]] = {
            "nuts": (f"Against {compared.nuts.names[1]}", compared.nuts),
            "basics": (f"Against {source}", compared.stock),
        }
        if compared.control is not compared.stock:
            shown["control"] = "Against BASiCS without the regression (a control)", compared.control
        checks = {key: (title, check) for key, (title, check) in shown.items() if check is not None}
        sections = [_with_facts(check, title).prefixed(key) for key, (title, check) in checks.items()]
        refuted = compared.nuts.verdict == "pass" and self.verdict == "fail"
        doubted = "nuts" if not refuted else "control" if "control" in shown else "basics"
        answers = {
            "fit": replace(self._our_answer(), section=shown[doubted][0] if self.fit.converged else convergence.title),
            "basics": replace(self._basics_answer(), section=shown["basics"][0]),
        }
        for key, result in self.checks.items():
            if isinstance(result, str):
                answers[key] = Answer(_QUESTIONS[key], None, result)
                continue
            advice = f" {result.advice}" if result.verdict != "pass" else ""
            sections.append(result.section().prefixed(key))
            answers[key] = Answer(_QUESTIONS[key], result.verdict, result.headline + advice, sections[-1].title)
        return Page(
            title="Validation of a BASiCS fit",
            verdict=self.verdict,
            headline=_HEADLINES[self.verdict],
            advice=_ADVICE[self.verdict],
            answers=list(answers.values()),
            facts=[*self.fit.facts(), self.statement],
            terms=glossary.terms(self.fit.model),
            sections=[convergence, *sections, estimates],
            summary={
                "parameters": {name: {"verdict": verdict} for name, verdict in self.block_verdicts.items()},
                "questions": {key: answer.summary for key, answer in answers.items()},
                "r": "recorded" if compared.recorded else "not run" if compared.without_r else "live",
                "comparisons": {
                    key: {"verdict": check.verdict, "parameters": check.blocks.to_dict("index")}
                    for key, (_, check) in checks.items()
                },
            },
        )

    def _our_answer(self) -> Answer:
        compared = self.comparisons
        text = f"{self.fit.convergence} {compared.nuts.headline}"
        if compared.control is not None:
            which = "With a recorded chain" if compared.recorded else "Where BASiCS is known to be exact"
            text += f" {which}, {compared.control.headline}"
        return Answer("Is our fit converged and correct?", self.verdict, text)

    def _basics_answer(self) -> Answer:
        compared, question = self.comparisons, "Does stock BASiCS agree?"
        if compared.stock is None:
            return Answer(question, None, f"R did not run, so only the JAX-side checks were made. {compared.without_r}")
        text = compared.stock.headline
        if compared.recorded:
            text = f"R did not run, so this is a chain recorded from real BASiCS on the same data. {text}"
        elif compared.stock.verdict == "fail" and compared.stock is not compared.control:
            text += (
                " BASiCS is known to depart from its own model in this variant, so this does not count against our fit."
            )
        elif compared.stock.verdict == "inconclusive":
            text += " Its section below says why for each. More --r-iterations may settle it."
        return Answer(question, compared.stock.verdict, text)


def _with_facts(check: Crosscheck, title: str) -> Section:
    section = check.section(title)
    return Section(title, [section.parts[0], " ".join(check.fits[1].facts()), *section.parts[1:]], section.verdict)
