"""What ``sensitivity`` found: its tables and its verdict."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pyvalid.analysis.calls.efdr import NO_CALL, NOT_TESTED
from pyvalid.checks.repeats import too_many_broke
from pyvalid.checks.sensitivity.posteriors import UNSTEADY, Curves, Pooled, Posterior
from pyvalid.checks.sensitivity.questions import Question, model_key
from pyvalid.checks.sensitivity.shifts import judge_shifts, shift_table
from pyvalid.checks.verdicts import SMALL_BLOCK, BlockCheck, main_blocks
from pyvalid.data.counts import Counts
from pyvalid.models.model import Model, Values
from pyvalid.posterior.importance import K_HAT_LIMIT
from pyvalid.replicates.runner import Replicates
from pyvalid.report.verdict import Verdict, worst
from pyvalid.support.errors import InputError

_GENES_SHOWN = 4


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(BlockCheck):
    """One data set's posterior under several priors."""

    questions: Sequence[Question]
    counts: Counts
    engine: str
    runs: Replicates
    """The refits. There are none if reweighting served every prior."""
    posteriors: Mapping[str, Posterior]
    """By the description of their model."""
    unanswered: Mapping[str, str]
    """The default questions that the engine refuses, and why."""
    margin: float
    false_alarm: float
    truth: Values | None
    """Known only for simulated data."""

    def pooled(self, model: Model, name: str) -> Pooled:
        """One block's posterior under one of the questions' models."""
        return self.posteriors[model_key(model)].blocks[name]

    @cached_property
    def _by_label(self) -> dict[str, dict[str, Posterior]]:
        """For each question's topic, the posterior under each of its priors. The baseline's comes first."""
        return {
            topic: {label: self.posteriors[model_key(model)] for label, model in models.items()}
            for topic, models in self.questions
        }

    def _baseline(self, question: Question) -> Posterior:
        return next(iter(self._by_label[question.topic].values()))

    def _pairs(self) -> Iterator[tuple[str, str, Posterior, Posterior]]:
        """Each question's topic and each of its other priors, with the posteriors before and after the change."""
        for question in self.questions:
            for label, after in list(self._by_label[question.topic].items())[1:]:
                yield question.topic, label, after.unweighted or self._baseline(question), after

    @cached_property
    def shifts(self) -> dict[tuple[str, str, str], pd.DataFrame]:
        """Every parameter's shift, by question, prior and block."""
        pairs = {
            (topic, label, name): (block, after.blocks[name], after.pareto_k)
            for topic, label, before, after in self._pairs()
            for name, block in before.blocks.items()
            if name in after.blocks and block.labels.equals(after.blocks[name].labels)
        }
        if not pairs:
            raise InputError("The models have no block of parameters in common, so there is nothing to compare.")
        level = self.false_alarm / sum(len(before.mean) for before, _, _ in pairs.values())
        tables = {}
        for key, (before, after, k_hat) in pairs.items():
            table = shift_table(before, after, self.margin, level).assign(pareto_k=np.nan if k_hat is None else k_hat)
            table["moved"] &= ~(table["pareto_k"] > K_HAT_LIMIT)
            # A derived block may have constant entries, such as a reference level, which are no stuck chains.
            derived = self.questions[0].baseline.parameters[key[2]].derived
            if len(table := table[before.varying(after)] if derived else table):
                tables[key] = table
        return tables

    @cached_property
    def methods(self) -> dict[tuple[str, str], str]:
        """How the posterior under each question's other priors was found."""
        return {
            (topic, label): "reweighted" if new.unweighted else "refitted" for topic, label, _, new in self._pairs()
        }

    @property
    def diverged(self) -> bool:
        """Whether any fit had divergences, which withhold a pass."""
        return any(each.diverged for each in self.posteriors.values())

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """One row for each question, prior and block."""
        level = self.false_alarm / len(self.shifts)
        rows = {
            key: judge_shifts(table, self.margin, level) | {"method": self.methods[key[:2]]}
            for key, table in self.shifts.items()
        }
        table = pd.DataFrame.from_dict(rows, orient="index").rename_axis(["question", "prior", "block"])
        if too_many_broke(self.runs) or self.diverged:
            table["verdict"] = table["verdict"].replace("pass", "inconclusive")
        return table

    @cached_property
    def blocks(self) -> pd.DataFrame:
        """One row for each block, with the prior that moves it furthest among those that decide its verdict."""
        rows = {}
        for name, each in self.comparisons.groupby(level="block", sort=False):
            deciding = each[each["verdict"] == (verdict := worst(each["verdict"]))]
            furthest = deciding.iloc[deciding["distance"].fillna(-1).argmax()]
            topics = " and ".join(deciding.index.unique("question"))
            readings = {"pass": "holds", "fail": f"moves under {topics}", "inconclusive": "cannot be told"}
            rows[name] = {"verdict": verdict, "reading": readings[verdict], **furthest[["distance", "noise", "moved"]]}
            rows[name] |= {"in_verdict": name in self.main_blocks, "question": furthest.name[0]}
            rows[name]["prior"] = furthest.name[1]
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("block")

    def common_factor(self, block: str) -> float | None:
        """The factor by which a failed block moves as a whole, if that is most of each shift and the rest holds."""
        failed = self.comparisons.xs(block, level="block").query("verdict == 'fail'").sort_values("distance")
        if failed.empty or not self.questions[0].baseline.parameters[block].positive:
            return None
        for topic, label in failed.index:
            shifts = self.shifts[topic, label, block].query("compared")
            own = self._baseline(self.questions[0]).blocks[block]
            sd = own.sd[own.labels.get_indexer(shifts.index)]
            common = np.average(shifts["shift"] * sd, weights=sd**-2)
            rest = np.mean((shifts["shift"] - common / sd) ** 2)
            if len(shifts) < SMALL_BLOCK or rest > min(self.margin**2, np.mean(shifts["shift"] ** 2) / 2):
                return None
        return float(np.exp(common))

    @cached_property
    def calls(self) -> pd.DataFrame | None:
        """A row for each gene and prior where a call from the draws changes; None if no gene could be tested."""
        changes = []
        for topic, label, before, after in self._pairs():
            if len(before.calls) and len(after.calls):
                both = pd.DataFrame({"baseline_call": before.calls, "call": after.calls}, self.counts.genes)
                if len(both := both[~both.isin([UNSTEADY, NOT_TESTED]).any(axis=1)]):
                    changes.append(both.query("baseline_call != call").assign(question=topic, prior=label))
        return pd.concat(changes).rename_axis("gene").sort_index(kind="stable") if changes else None

    @property
    def doubtful(self) -> pd.Index:
        """The genes that a prior seems to move past the margin, by weights that cannot be trusted to say how far."""
        every = pd.concat(self.shifts.values())
        return every.index[(every["pareto_k"] > K_HAT_LIMIT) & (every["shift"].abs() > self.margin)].unique()

    @property
    def called(self) -> pd.Index:
        """The genes that ``variable`` calls from the draws under the baseline."""
        calls = self._baseline(self.questions[0]).calls
        return self.counts.genes[np.flatnonzero(~np.isin(calls, [UNSTEADY, NOT_TESTED, NO_CALL]))]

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
        # One extreme draw with a large weight can give a gene a large shift, and an error to match. Those come last.
        unsure = ~every["compared"] | (every["error"] > self.margin)
        every = every.iloc[np.lexsort((-every["shift"].abs().fillna(0), unsure))]
        return every.drop_duplicates(["question", "block", "name"]).set_index(["name", "block"])

    def intervals(self, question: Question, genes: Sequence[str] = ()) -> pd.DataFrame:
        """Medians and 89% intervals under each prior: of the genes that move most, and of every lone parameter."""
        ranked = self.genes[self.genes["question"] == question.topic].index.unique("name")
        genes, rows = list(genes or ranked[:_GENES_SHOWN]), dict[tuple[str, str, str], list[float]]()
        for name in self.comparisons.xs(question.topic).index.unique("block"):
            labels, under = self._baseline(question).blocks[name].labels, self._under(question, name)
            lone = question.baseline.parameters[name].dims in ((), ("batch",))
            for label in labels if lone else [gene for gene in genes if name in self.main_blocks and gene in labels]:
                at = labels.get_loc(label)
                truth = [np.ravel(self.truth[name])[at]] if self.truth and name in self.truth else []
                rows |= {(name, label, prior): [*pooled.interval[:, at], *truth] for prior, pooled in under.items()}
        table = pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows, names=["block", "name", "prior"]))
        return table.rename(columns=dict(enumerate(["median", "hdi_low", "hdi_high", "truth"])))

    def _under(self, question: Question, block: str) -> dict[str, Pooled]:
        """A block under the baseline, and under each of the question's priors with which it was compared."""
        return {
            prior: self._by_label[question.topic][prior].blocks[block]
            for prior, model in question.models.items()
            if model is question.baseline or (question.topic, prior, block) in self.shifts
        }

    def curves(self, question: Question, block: str, name: str) -> Curves:
        """One parameter's posterior in every replicate of every prior."""
        labels, parameter = self._baseline(question).blocks[block].labels, question.baseline.parameters[block]
        at, title = labels.get_loc(name), f"{block} of {'batch ' * (parameter.dims == ('batch',))}{name}"
        return Curves(
            block if len(labels) == 1 else title,
            {prior: pooled.curves[:, :, at] for prior, pooled in self._under(question, block).items()},
            parameter.positive,
            float(np.ravel(self.truth[block])[at]) if self.truth and block in self.truth else None,
        )

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        intervals = {f"intervals-{number}": self.intervals(each) for number, each in enumerate(self.questions, 1)}
        tables = {"blocks": self.blocks, **intervals, "genes": self.genes, "comparisons": self.comparisons}
        tables |= {} if self.calls is None else {"calls": self.calls}
        return tables | ({"failures": self.runs.failure_table()} if self.runs.failures else {})
