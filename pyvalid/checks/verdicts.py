"""The shape that the checks share: a verdict for each row of a table."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from pyvalid.checks import FALSE_ALARM as FALSE_ALARM
from pyvalid.models.model import Model, Parameter
from pyvalid.report import glossary
from pyvalid.report.page import Page, Section
from pyvalid.report.result import Result
from pyvalid.report.verdict import Verdict, worst
from pyvalid.support.errors import InputError

# A pass is an equivalence test at the customary level: the one-sided 95% bound lies within the margin.
FALSE_PASS = 0.05
# Below this ESS a Monte Carlo error cannot be estimated. A block can fail if this share of it is above that,
# and pass only if all of it is.
USABLE_ESS = 50
USABLE_SHARE = 0.95
# One parameter has twice the margin, as does a block too small to average over.
SMALL_BLOCK = 20


def check_false_alarm(rate: float) -> None:
    if not 0 < rate < 1:
        raise InputError(f"The false-alarm rate must lie between 0 and 1, not at {rate}.")


def check_margin(margin: float) -> None:
    if not 0 < margin < float("inf"):
        raise InputError(f"The margin must be a number above 0, not {margin}.")


def main_blocks(parameters: Mapping[str, Parameter]) -> list[str]:
    """The blocks that users act on: the genes', or all if the model has none."""
    return [name for name, block in parameters.items() if "gene" in block.dims] or list(parameters)


class BlockCheck(Result):
    """A check with a verdict for each row of ``blocks``.

    Its ``headline``, ``advice`` and ``section`` come from the functions of those names in the module ``page`` beside
    it. A check from outside the package overrides them, and ``page``, instead.
    """

    if TYPE_CHECKING:  # A subclass may give either as a field or as a property.

        @property
        def false_alarm(self) -> float: ...

        @property
        def blocks(self) -> pd.DataFrame:
            """A row for each thing judged, with its ``verdict`` and a ``reading`` of a few plain words."""

    @property
    def headline(self) -> str:
        """The finding in plain words."""
        return self._page_module().headline(self)

    @property
    def advice(self) -> str:
        """What to do about it."""
        return self._page_module().advice(self)

    def section(self, title: str = "") -> Section:
        """The check as one part of a page."""
        return self._page_module().section(self, title)

    @property
    def verdict(self) -> Verdict:
        return worst(self.blocks["verdict"])

    def with_verdict(self, verdict: Verdict) -> list[str]:
        return list(self.blocks.index[self.blocks["verdict"] == verdict])

    def readings(self, verdict: Verdict, among: pd.Series | bool = True) -> str:
        """For example, "too low for theta; too narrow for mu, delta". ``among`` may mark the rows to tell of."""
        groups = self.blocks[(self.blocks["verdict"] == verdict) & among].groupby("reading", sort=False)
        return "; ".join(
            f"{reading} throughout" if len(rows) == len(self.blocks) > 1 else f"{reading} for {', '.join(rows.index)}"
            for reading, rows in groups
        )

    def as_page(self, title: str, facts: Sequence[str], model: Model | None = None, **summary: Any) -> Page:
        return Page(
            title=title,
            verdict=self.verdict,
            headline=self.headline,
            advice=self.advice,
            facts=facts,
            terms={} if model is None else glossary.terms(model),
            sections=[self.section()],
            summary={"false_alarm_rate": self.false_alarm, "parameters": self.blocks.to_dict("index")} | summary,
        )
