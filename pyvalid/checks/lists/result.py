"""What ``validate`` found out about a study's lists."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from pyvalid.analysis.compare.page import relabelled_answers
from pyvalid.analysis.compare.result import Comparison
from pyvalid.analysis.handling import bars_a_pass, handled_alike
from pyvalid.checks.lists.finding import Finding
from pyvalid.report.page import Answer
from pyvalid.report.result import Result
from pyvalid.report.verdict import Verdict
from pyvalid.study.fit import StudyFit


@dataclass(frozen=True, eq=False, repr=False)
class ListValidation(Result):
    """A comparison, with every check that was made of its lists."""

    comparison: Comparison
    findings: Mapping[str, Finding | str]
    """``nuts``, ``basics``, ``misfit``, ``priors`` and ``planted``: what each found, or why it could not be asked."""
    samples: pd.DataFrame
    """How far each sample lies from the model."""
    group: str
    """The group with the most calls, in whose cells BASiCS ran and changes were planted."""

    @property
    def study(self) -> StudyFit:
        return self.comparison.study

    @cached_property
    def labellings(self) -> dict[str, Answer]:
        """For each test that has calls: do other labellings of the subjects give far fewer?"""
        return relabelled_answers([*self.comparison.groups.items()])

    @cached_property
    def handling(self) -> Answer:
        """Were the conditions handled alike? It is a fact of the study, and no fault of the lists."""
        return handled_alike(self.study, then="The other checks cannot see what that does to the lists.")

    @property
    def verdicts(self) -> dict[str, Verdict | None]:
        """The answer to each question, or None if it was not asked."""
        found = {key: None if isinstance(each, str) else each.verdict for key, each in self.findings.items()}
        return found | {f"labellings-{test}": answer.verdict for test, answer in self.labellings.items()}

    @property
    def verdict(self) -> Verdict:
        """Any no fails the lists. A pass needs NUTS's yes and like handling, but other answers may be unclear."""
        if "fail" in self.verdicts.values():
            return "fail"
        return "pass" if self.verdicts["nuts"] == "pass" and not bars_a_pass(self.handling) else "inconclusive"

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        tables = {"tests": self.comparison.tests, "samples": self.samples, "relabelled": self.comparison.relabelled}
        for key, finding in self.findings.items():
            tables |= {} if isinstance(finding, str) else {key: finding.rows, f"{key}-details": finding.details}
        return tables
