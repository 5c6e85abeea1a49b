"""What ``sensitivity`` found: its tables and its verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pyvalid.checks.repeats import too_many_broke
from pyvalid.checks.sensitivity.figures import Curves
from pyvalid.checks.sensitivity.questions import Question, model_key
from pyvalid.checks.sensitivity.shifts import Pooled, judge_shifts, shift_table
from pyvalid.checks.verdicts import BlockCheck, main_blocks
from pyvalid.data.counts import Counts
from pyvalid.models.model import Model, Values
from pyvalid.replicates.runner import Replicates
from pyvalid.report.verdict import Verdict, worst

_GENES_SHOWN = 4


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(BlockCheck):
    """One data set's posterior under several priors."""

    questions: Sequence[Question]
    counts: Counts
    engine: str
    runs: Replicates
    posteriors: Mapping[str, Mapping[str, Pooled]]
    """By the description of their model, and then by block."""
    unanswered: Mapping[str, str]
    """The default questions that the engine refuses, and why."""
    margin: float
    false_alarm: float
    truth: Values | None
    """Known only for simulated data."""

    def pooled(self, model: Model, name: str) -> Pooled:
        """One block's posterior under one of the questions' models."""
        return self.posteriors[model_key(model)][name]

    @cached_property
    def shifts(self) -> dict[tuple[str, str, str], pd.DataFrame]:
        """Every parameter's shift, by question, prior and block."""
        pairs = {
            (question.topic, label, name): (self.pooled(question.baseline, name), self.pooled(model, name))
            for question in self.questions
            for label, model in list(question.models.items())[1:]
            for name in filter(model.parameters.__contains__, question.baseline.parameters)
        }
        level = self.false_alarm / sum(len(first.mean) for first, _ in pairs.values())
        return {key: shift_table(*pair, self.margin, level) for key, pair in pairs.items()}

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """One row for each question, prior and block."""
        level = self.false_alarm / len(self.shifts)
        rows = {key: judge_shifts(table, self.margin, level) for key, table in self.shifts.items()}
        table = pd.DataFrame.from_dict(rows, orient="index").rename_axis(["question", "prior", "block"])
        if too_many_broke(self.runs):
            table["verdict"] = table["verdict"].replace("pass", "inconclusive")
        return table

    @cached_property
    def blocks(self) -> pd.DataFrame:
        """One row for each block, over the questions that are about the user's own model."""
        own = pd.concat([self.comparisons.xs(question.topic) for question in self.questions if not question.aside])
        rows = {}
        for name, each in own.groupby(level="block", sort=False):
            verdict, furthest = worst(each["verdict"]), each.iloc[each["distance"].fillna(-1).argmax()]
            readings = {"pass": "holds", "fail": f"moves under {furthest.name[0]}", "inconclusive": "cannot be told"}
            rows[name] = {"verdict": verdict, "reading": readings[verdict], **furthest[["distance", "noise", "moved"]]}
            rows[name]["in_verdict"] = name in self.main_blocks
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("block")

    @property
    def main_blocks(self) -> list[str]:
        """The blocks that the verdict is about: the genes', or all if the model has none."""
        models = [question.baseline for question in self.questions]
        return main_blocks({name: block for model in models for name, block in model.parameters.items()})

    @property
    def verdict(self) -> Verdict:
        return worst(self.blocks.loc[self.blocks["in_verdict"], "verdict"])

    @cached_property
    def genes(self) -> pd.DataFrame:
        """The genes' parameters under each question, ranked by the furthest that any of its priors moves them."""
        shifts = {key: table for key, table in self.shifts.items() if key[2] in self.main_blocks}
        every = pd.concat(shifts, names=["question", "prior", "block", "name"]).reset_index()
        every = every.iloc[np.lexsort((-every["shift"].abs().fillna(0), ~every["compared"]))]
        return every.drop_duplicates(["question", "block", "name"]).set_index(["name", "block"])

    def intervals(self, question: Question, genes: Sequence[str] = ()) -> pd.DataFrame:
        """Medians and 89% intervals under each prior: of the genes that move most, and of every lone parameter."""
        ranked = self.genes[self.genes["question"] == question.topic].index.unique("name")
        genes, rows = list(genes or ranked[:_GENES_SHOWN]), {}
        for name, block in question.baseline.parameters.items():
            labels = self.pooled(question.baseline, name).labels
            lone = block.dims in ((), ("batch",))
            for label in labels if lone else [gene for gene in genes if name in self.main_blocks and gene in labels]:
                at = labels.get_loc(label)
                truth = [np.ravel(self.truth[name])[at]] if self.truth and name in self.truth else []
                for prior, model in question.models.items():
                    if name in model.parameters:
                        rows[name, label, prior] = [*self.pooled(model, name).interval[:, at], *truth]
        table = pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows, names=["block", "name", "prior"]))
        return table.rename(columns=dict(enumerate(["median", "hdi_low", "hdi_high", "truth"])))

    @property
    def exceptions(self) -> pd.Index:
        """The genes that move beyond doubt, as a few may in a block that passes."""
        own = self.genes["question"].isin([question.topic for question in self.questions if not question.aside])
        return self.genes[own & self.genes["moved"]].index.unique("name")

    def curves(self, question: Question, block: str, name: str) -> Curves:
        """One parameter's posterior in every replicate of every prior."""
        labels, parameter = self.pooled(question.baseline, block).labels, question.baseline.parameters[block]
        at, models = labels.get_loc(name), {k: m for k, m in question.models.items() if block in m.parameters}
        title = f"{block} of batch {name}" if parameter.dims == ("batch",) else f"{block} of {name}"
        return Curves(
            block if len(labels) == 1 else title,
            {prior: self.pooled(model, block).curves[:, :, at] for prior, model in models.items()},
            parameter.positive,
            float(np.ravel(self.truth[block])[at]) if self.truth and block in self.truth else None,
        )

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        intervals = {f"intervals-{number}": self.intervals(each) for number, each in enumerate(self.questions, 1)}
        failures = {"failures": self.runs.failure_table()} if self.runs.failures else {}
        return {"blocks": self.blocks, **intervals, "genes": self.genes, "comparisons": self.comparisons, **failures}
