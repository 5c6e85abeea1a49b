"""What ``sensitivity`` found: its tables, its verdict and its page."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from pyvalid.checks.repeats import failure_parts, too_many_broke
from pyvalid.checks.sensitivity import figures
from pyvalid.checks.sensitivity.alternatives import Question, distinct_models, model_key
from pyvalid.checks.sensitivity.shifts import Pooled, judge_shifts, shift_table
from pyvalid.checks.verdicts import BlockCheck, main_blocks
from pyvalid.data.counts import Counts
from pyvalid.models.model import Model, Values
from pyvalid.replicates.checkpoint import Record
from pyvalid.replicates.runner import Replicates
from pyvalid.report.page import Answer, Page, Picture, Section, Table
from pyvalid.report.verdict import Verdict, worst
from pyvalid.support.errors import some

_GENES_SHOWN = 4


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(BlockCheck):
    questions: Sequence[Question]
    counts: Counts
    engine: str
    runs: Replicates
    fitted: Mapping[str, Sequence[Record]]
    """The runs' records, by the description of their model."""
    unanswered: Mapping[str, str]
    """The default questions that the engine refuses, and why."""
    margin: float
    false_alarm: float
    truth: Values | None
    """Known only for simulated data."""

    def pooled(self, model: Model, name: str) -> Pooled:
        """One block's posterior under one of the questions' models."""
        return self._pooled[model_key(model)][name]

    @cached_property
    def _pooled(self) -> dict[str, dict[str, Pooled]]:
        return {
            key: {name: Pooled.of(self.fitted[key], name) for name in model.parameters}
            for key, model in distinct_models(self.questions).items()
        }

    def labels(self, name: str) -> pd.Index:
        record = next(record for record in self.runs.records.values() if f"labels.{name}" in record)
        return pd.Index(record[f"labels.{name}"], name="name")

    def _pairs(self) -> Iterator[tuple[tuple[str, str, str], Pooled, Pooled]]:
        for question in self.questions:
            (_, baseline), *others = question.models.items()
            for label, model in others:
                for name in filter(model.parameters.__contains__, baseline.parameters):
                    yield (question.topic, label, name), self.pooled(baseline, name), self.pooled(model, name)

    @cached_property
    def _shifts(self) -> dict[tuple[str, str, str], pd.DataFrame]:
        level = self.false_alarm / sum(len(baseline.mean) for _, baseline, _ in self._pairs())
        return {
            key: shift_table(baseline, other, self.margin, level).set_axis(self.labels(key[2]))
            for key, baseline, other in self._pairs()
        }

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """One row for each question, prior and block."""
        level = self.false_alarm / len(self._shifts)
        rows = {key: judge_shifts(table, self.margin, level) for key, table in self._shifts.items()}
        table = pd.DataFrame.from_dict(rows, orient="index").rename_axis(["question", "prior", "block"])
        if too_many_broke(self.runs):
            table["verdict"] = table["verdict"].replace("pass", "inconclusive")
        return table

    def _rows(self, question: Question) -> pd.DataFrame:
        return self.comparisons.xs(question.topic)

    @cached_property
    def blocks(self) -> pd.DataFrame:
        """One row for each block, over the questions that are about the user's own model."""
        own = pd.concat([self._rows(question) for question in self.questions if not question.aside])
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
        shifts = {key: table for key, table in self._shifts.items() if key[2] in self.main_blocks}
        every = pd.concat(shifts, names=["question", "prior", "block", "name"]).reset_index()
        every = every.iloc[np.lexsort((-every["shift"].abs().fillna(0), ~every["compared"]))]
        return every.drop_duplicates(["question", "block", "name"]).set_index(["name", "block"])

    def intervals(self, question: Question, genes: Sequence[str] = ()) -> pd.DataFrame:
        """Medians and 89% intervals under each prior: of the genes that move most, and of every lone parameter."""
        ranked = self.genes[self.genes["question"] == question.topic].index.unique("name")
        genes, rows = list(genes or ranked[:_GENES_SHOWN]), {}
        for name, block in question.baseline.parameters.items():
            labels = self.labels(name)
            lone = block.dims in ((), ("batch",))
            for label in labels if lone else [gene for gene in genes if name in self.main_blocks and gene in labels]:
                at = labels.get_loc(label)
                truth = [np.ravel(self.truth[name])[at]] if self.truth and name in self.truth else []
                for prior, model in question.models.items():
                    if name in model.parameters:
                        rows[name, label, prior] = [*self.pooled(model, name).interval[:, at], *truth]
        table = pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows, names=["block", "name", "prior"]))
        return table.rename(columns=dict(enumerate(["median", "hdi_low", "hdi_high", "truth"])))

    def answer(self, question: Question) -> Answer:
        """What one question's priors do, in a sentence or three."""
        groups = self._rows(question).groupby(level="block", sort=False)
        verdicts, distances = groups["verdict"].agg(worst), groups["distance"].max()
        moved, held, unsure = (list(verdicts.index[verdicts == kind]) for kind in ("fail", "pass", "inconclusive"))
        main = [name for name in verdicts.index if name in self.main_blocks]
        sizes = [f"{name} ({distances[name]:.1f} sd{self._range(question, name)})" for name in moved]
        sentences = [
            f"It moves {', '.join(sizes)}." * bool(moved),
            f"It does not move {', '.join(held)}." * bool(held),
            f"The runs cannot tell for {', '.join(unsure)}." * bool(unsure),
            "This is about the model without regression, so it is no part of the verdict." * question.aside,
        ]
        return Answer(_asked(question.topic), worst(verdicts[main]), " ".join(filter(None, sentences)))

    def _range(self, question: Question, name: str) -> str:
        if question.baseline.parameters[name].dims not in ((), ("batch",)):
            return ""
        medians = [
            np.median(self.pooled(m, name).interval[0]) for m in question.models.values() if name in m.parameters
        ]
        return f"; its median is from {min(medians):.2g} to {max(medians):.2g}"

    @property
    def _exceptions(self) -> pd.Index:
        """The genes that move beyond doubt, as a few may in a block that passes."""
        own = self.genes["question"].isin([question.topic for question in self.questions if not question.aside])
        return self.genes[own & self.genes["moved"]].index.unique("name")

    @property
    def headline(self) -> str:
        topics = " and ".join(question.topic for question in self.questions if not question.aside)
        main = self.blocks[self.blocks["in_verdict"]]
        named = ", ".join(main.index[main["verdict"] == self.verdict])
        others = ", ".join(name for name in self.with_verdict("fail") if name not in main.index)
        finding = {
            "pass": f"Changing {topics} leaves {named} within {self.margin:g} posterior sd on average.",
            "fail": f"Changing {topics} moves {named} by more than {self.margin:g} posterior sd.",
            "inconclusive": f"These runs cannot tell whether changing {topics} moves {named}.",
        }[self.verdict]
        if self.verdict != "fail" and len(self._exceptions):
            finding += f" Beyond doubt, it moves {some(self._exceptions, 3)} by more than {self.margin:g} sd."
        return finding + f" The prior does drive {others}." * bool(others)

    @property
    def advice(self) -> str:
        others = any(name not in self.main_blocks for name in self.with_verdict("fail"))
        but = ", but for those that the table of genes marks as moved" * (len(self._exceptions) > 0)
        return {
            "pass": f"Conclusions about the genes hold under these priors{but}.",
            "fail": "State your priors, and check any conclusion about the genes at the top of the table under both.",
            "inconclusive": "Run more --replicates, or longer chains. The table of genes shows any not compared.",
        }[self.verdict] + " Do not read a parameter that the prior drives as a measurement." * others

    def curves(self, question: Question, block: str, name: str) -> figures.Curves:
        """One parameter's posterior in every replicate of every prior."""
        at = self.labels(block).get_loc(name)
        models = {prior: model for prior, model in question.models.items() if block in model.parameters}
        parameter = next(iter(models.values())).parameters[block]
        title = f"{block} of batch {name}" if parameter.dims == ("batch",) else f"{block} of {name}"
        return figures.Curves(
            block if len(self.labels(block)) == 1 else title,
            {prior: self.pooled(model, block).curves[:, :, at] for prior, model in models.items()},
            parameter.positive,
            float(np.ravel(self.truth[block])[at]) if self.truth and block in self.truth else None,
        )

    def _parts(self, number: int, question: Question) -> list[str | Picture | Table]:
        intervals, answer = self.intervals(question), self.answer(question)
        shown = intervals.index.droplevel("prior").to_frame(index=False).drop_duplicates("block")
        shifts = {key[1:]: table for key, table in self._shifts.items() if key[0] == question.topic}
        main = {key: table for key, table in shifts.items() if key[1] in self.main_blocks}
        return [
            f"{answer.question} {answer.text}",
            Picture(
                f"shifts-{number}",
                f"How far {question.topic} moves each gene from {next(iter(question.models))}. Dashes are the margin.",
                lambda: figures.shifts(main, self.margin),
            ),
            Picture(
                f"posteriors-{number}",
                "The gene that moves most, and the lone parameters. Each curve is one run: the width of a bundle is "
                "Monte Carlo noise, and the gap between bundles is the prior's doing.",
                lambda: figures.posteriors([self.curves(question, *row) for row in shown.to_numpy()]),
            ),
            Table(f"intervals-{number}", "Medians and 89% highest-density intervals under each prior.", intervals),
        ]

    def section(self, title: str = "Sensitivity to the priors") -> Section:
        method = (
            "distance is the root-mean-square shift of a block's posterior means, in posterior sds, after taking off "
            f"the Monte Carlo noise. moved counts single parameters that are past the margin of {self.margin:g} beyond "
            f"doubt. Priors that stay within it fail at most {self.false_alarm:.1%} of the time."
        )
        parts: list[str | Picture | Table] = [
            self.headline,
            Table("blocks", method, self.blocks),
            *(part for number, question in enumerate(self.questions, 1) for part in self._parts(number, question)),
            Table("genes", "Genes, ranked by how far a prior moves them (shift, in posterior sds).", self.genes),
            Table("comparisons", "Every prior against its baseline.", self.comparisons),
            *failure_parts(self.runs),
        ]
        return Section(title, parts, self.verdict)

    def page(self) -> Page:
        baselines = [f"Baseline for {each.topic}: {each.baseline}." for each in self.questions]
        facts = [f"{self.counts}.", *baselines, f"Engine {self.engine}, {len(self._pooled)} priors. {self.runs}"]
        answers = [self.answer(question) for question in self.questions]
        answers += [Answer(_asked(topic), None, reason) for topic, reason in self.unanswered.items()]
        summary = {
            "margin": self.margin,
            "failed_fits": len(self.runs.failures),
            "answers": [each.summary for each in answers],
        }
        page = self.as_page(
            "Sensitivity to the priors", facts, self.questions[-1].baseline, engine=self.engine, **summary
        )
        return replace(page, answers=answers)


def _asked(topic: str) -> str:
    """Put so that "yes" is the good news, as a pass is."""
    return f"Do the estimates hold when {topic} changes?"
