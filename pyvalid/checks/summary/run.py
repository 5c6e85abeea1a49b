"""``summary``: a fit's estimates, and whether its chains have converged."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pyvalid.checks.crosscheck.figures import axis_name
from pyvalid.posterior.fit import Fit, load_fit
from pyvalid.posterior.summaries import block_table, unconstrained
from pyvalid.report import glossary
from pyvalid.report.page import Page, Picture, Section, Table
from pyvalid.report.result import Result
from pyvalid.report.style import panels, short
from pyvalid.report.verdict import Verdict
from pyvalid.support.files import PathLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_TRACED = 400


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Result):
    """``summary["mu"]`` is the table of one block, and ``blocks`` has a row of diagnostics for each."""

    fit: Fit
    prob: float

    def __getitem__(self, name: str) -> pd.DataFrame:
        return self._estimates[name]

    @cached_property
    def _estimates(self) -> dict[str, pd.DataFrame]:
        return {name: block_table(self.fit, name, self.prob) for name in self.fit.model.parameters}

    @cached_property
    def blocks(self) -> pd.DataFrame:
        return self.fit.convergence.table()

    @property
    def verdict(self) -> Verdict:
        """Chains that have not converged show too little, not that something is wrong."""
        return "pass" if self.fit.converged else "inconclusive"

    @property
    def headline(self) -> str:
        if self.fit.converged:
            return str(self.fit.convergence)
        short, total = self.blocks[["unconverged", "parameters"]].sum()
        names = ", ".join(self.blocks.index[self.blocks["unconverged"] > 0])
        return f"The fit has not converged. {short:,} of its {total:,} parameters fall short, in {names}."

    @property
    def advice(self) -> str:
        if not self.fit.converged:
            return "Do not rely on the parameters that the tables mark as not converged. Fit again with more --draws."
        if "guide" in self.fit.run.details:
            return "These draws are approximate, and convergence does not show how close they are. Run vi-check."
        if self.fit.run.notes:
            return " ".join(["The diagnostics pass, but weigh this before you use the estimates.", *self.fit.run.notes])
        return (
            "The chains agree and are long enough, so the estimates can be used. To see whether the model suits the "
            "counts, run ppc on this fit."
        )

    def page(self) -> Page:
        fit, blocks = self.fit, self.blocks
        traces = "Each block's parameter with the least ESS. The chains (colours) should overlap and show no drift."
        convergence: list[str | Picture | Table] = [
            str(fit.convergence),
            Table("convergence", "Bulk effective sample size (ESS) and R-hat, by block.", blocks),
            Picture("traces", traces, lambda: _traces(fit)),
        ]
        caption = f"Posterior of {{}}, with its {self.prob:.0%} highest-density interval."
        estimates = [Table(name, caption.format(name), table) for name, table in self._estimates.items()]
        return Page(
            title="Summary of a fit",
            verdict=self.verdict,
            headline=self.headline,
            advice=self.advice,
            facts=fit.facts(),
            terms=glossary.terms(fit.model),
            sections=[Section("Convergence", convergence, self.verdict), Section("Estimates", estimates)],
            summary={
                "parameters": {
                    name: {"verdict": "inconclusive" if row["unconverged"] else "pass", **row}
                    for name, row in blocks.to_dict("index").items()
                }
            },
        )


def summary(fit: Fit | PathLike, *, prob: float = 0.89) -> Summary:
    """Medians, highest-density intervals of probability ``prob``, and diagnostics."""
    return Summary(load_fit(fit), prob)


def _traces(fit: Fit) -> "Figure":
    figure, axes = panels(len(fit.model.parameters), size=(3.3, 1.7))
    for axis, name in zip(axes, fit.model.parameters, strict=True):
        slowest = int(np.nan_to_num(fit.convergence.ess[name], nan=np.inf).argmin())
        draws = unconstrained(fit, name, slice(slowest, slowest + 1))[:, :, 0]
        shown = np.arange(0, draws.shape[1], -(-draws.shape[1] // _MOST_TRACED))
        axis.plot(shown, draws[:, shown].T, linewidth=0.5, alpha=0.75)
        axis.set_ylabel(axis_name(fit, name))
        axis.set_title(short(fit.title(name, slowest)), fontsize=10)
    figure.supxlabel("draw", fontsize=10)
    return figure
