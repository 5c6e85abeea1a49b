"""What ``compare`` found, over all its groups and contrasts."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.analysis.annotation import Annotation, distinct_labels
from pyvalid.analysis.calls.adjusted import with_calls
from pyvalid.analysis.calls.causes import shown_names
from pyvalid.analysis.calls.changes import QUANTITIES, Outcome, calls_first, in_full, overview
from pyvalid.analysis.calls.lists import GeneLists, Lists, with_zeros
from pyvalid.analysis.calls.marking import has_several_contrasts, marked, scope
from pyvalid.analysis.compare.decision import Testing
from pyvalid.analysis.compare.group import GroupComparison
from pyvalid.analysis.handling import cell_marks, foreign_cells, sample_table
from pyvalid.analysis.sets.testing import changes_in_sets
from pyvalid.study.fit import StudyFit
from pyvalid.support.errors import InputError
from pyvalid.support.threads import limited, map_groups, workers

if TYPE_CHECKING:
    from matplotlib.figure import Figure

INTERACTION = "interaction-"
"""What the names of the tests of an interaction start with."""
# With more levels than this, the table of tests has no column for each.
_MOST_NAMED = 50


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(GeneLists):
    """``result["mean"]``, ``["dispersion"]`` and ``["residual"]`` have a row for each gene, group and contrast.

    Changes are of a level (``first``) over the reference (``second``). Each group and contrast has a list of calls, and
    an EFDR, of its own. Tables have the column ``group`` with ``by``, and ``contrast`` with more than two levels.
    With an ``interaction`` there are also ``result["interaction-mean"]`` and so on.
    """

    study: StudyFit
    groups: Mapping[str, GroupComparison]
    gene_sets: Mapping[str, NDArray[np.intp]] | None = None
    """The positions of each set's genes."""
    jobs: int = field(default_factory=workers)
    """The threads that were allowed when it was made. Its tables are worked out later, as they are asked for."""

    @classmethod
    def of(cls, study: StudyFit, testing: Testing, relabellings: int | None = 0, seed: int = 0) -> Self:
        groups = {name: GroupComparison(study, fit, testing, relabellings, seed) for name, fit in study.groups.items()}
        return cls(study, groups)

    @property
    def skipped(self) -> Mapping[str, str]:
        """Why each of the other groups could not be compared."""
        return self.study.skipped

    @property
    def condition(self) -> str:
        return self.study.settings["condition"]

    @property
    def by(self) -> str | None:
        return self.study.settings["by"]

    @property
    def several(self) -> bool:
        """Whether there are several contrasts."""
        return has_several_contrasts(self.study)

    @property
    def settings(self) -> dict[str, Any]:
        """What was fitted, and how it was tested."""
        first, names = next(iter(self.groups.values())), ("condition", "subject", "adjust", "by", "size_factors")
        return {name: self.study.settings[name] for name in (*names, "keep_strays")} | {
            **{name: self.study.settings.get(name) for name in ("sample", "interaction", "contrast")},
            "reference": first.design.levels[0],
            "per": first.design.per,
            "change_prior": first.testing.change_prior,
            "efdr": first.thresholds.efdr,
            **{f"{test}_fold": fold for test, fold in first.thresholds.folds.items()},
        }

    def __getitem__(self, test: str) -> pd.DataFrame:
        if (
            self.settings["interaction"] is not None
            and (kind := test.removeprefix(INTERACTION)) in QUANTITIES
            and kind != test
        ):
            return self._by_interaction(lambda found, labels: in_full(found, kind, labels))
        return super().__getitem__(test)

    def lists(self, *, explained: bool = False) -> Iterator[Lists]:
        found = self._of_each(lambda group: group.explained if explained else group.contrasts)
        for name, group, level in self.contrasts():
            outcomes = found[name][level]
            yield Lists(outcomes, group.labels(level), scope(self.study, name, group.design.changes[level]))

    def contrasts(self) -> Iterator[tuple[str, GroupComparison, str]]:
        """The name of each group, the group, and each of its levels but the reference."""
        return ((name, group, level) for name, group in self.groups.items() for level in group.design.changes)

    def _by_interaction(self, part: Callable[[dict[str, Outcome], tuple[str, str]], pd.DataFrame]) -> pd.DataFrame:
        return pd.concat(
            marked(self.study, part(group.explained[key], change.labels), name, change)
            for name, group in self.groups.items()
            for key, change in group.design.interactions.items()
        )

    def _by_group(self, part: Callable[[GroupComparison], pd.DataFrame]) -> pd.DataFrame:
        return pd.concat(marked(self.study, table, name) for name, table in self._of_each(part).items())

    def _of_each[Found](self, work: Callable[[GroupComparison], Found]) -> dict[str, Found]:
        with limited(self.jobs):
            return dict(zip(self.groups, map_groups(work, [*self.groups.values()]), strict=True))

    def _overview(self, lists: Lists) -> pd.DataFrame:
        table = super()._overview(lists)
        if len(self.study.settings["levels"] or ()) <= _MOST_NAMED:
            return table
        return table.set_axis([*table.columns[:-2], "higher in first", "higher in second"], axis=1)

    @property
    def noise(self) -> pd.DataFrame:
        """Does the condition make cells noisier overall? The typical gene's change in over-dispersion, as a fold."""
        return self._by_group(lambda group: group.noise)

    @cached_property
    def sets(self) -> pd.DataFrame:
        """For each of the ``gene_sets``, the average change of its genes in each quantity. Calls come first."""
        if self.gene_sets is None:
            raise InputError("Give `gene_sets` to test sets of genes.")
        names = shown_names(self.study.genes, self.study.symbols)
        parts = [
            marked(self.study, table, name, group.design.every_change[key], mixed=True)
            for name, group in self.groups.items()
            for key, table in changes_in_sets(group.fit, group.design.every_change, self.gene_sets, names).items()
        ]
        rate = next(iter(self.groups.values())).thresholds.efdr
        return with_calls(pd.concat(parts), rate).sort_values("p_value", kind="stable")

    @property
    def samples(self) -> pd.DataFrame:
        """Each sample's subject, condition and cells, and how far its genes' log delta is shifted."""
        return self._by_group(lambda group: group.samples)

    @property
    def handling(self) -> pd.DataFrame:
        """Each sample's cells, its depth in counts a cell, and its shares of foreign cells and of ambient RNA."""
        return self._by_group(lambda group: group.samples[["subject", "condition"]].join(sample_table(group.fit)))

    @property
    def set_aside(self) -> pd.DataFrame:
        """Every stray count, and the ``cap`` at which it was censored."""
        return self._by_group(lambda group: group.set_aside)

    @property
    def relabelled(self) -> pd.DataFrame:
        """The numbers of calls under the real labelling of the subjects, and under others."""
        return self._by_group(lambda group: group.relabelled)

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        tables = self._list_tables()
        if self.settings["interaction"] is not None:
            tables[f"{INTERACTION}tests"] = with_zeros(self._by_interaction(overview))
            for test, quantity in QUANTITIES.items():
                tables[INTERACTION + test] = calls_first(self[INTERACTION + test], quantity)
        optional = {
            "skipped": self._left_out(),
            "handling": self.handling,
            "foreign": foreign_cells(self.study),
            "partners": self._by_group(lambda group: group.partners),
            "strays": self._by_group(lambda group: group.strays),
        }
        if self.gene_sets is not None:
            tables["sets"] = self.sets
        tables |= {"reach": self.reach, "noise": self.noise, "samples": self.samples, "relabelled": self.relabelled}
        return tables | {name: table for name, table in optional.items() if len(table)}

    def _left_out(self) -> pd.DataFrame:
        """Each group that was skipped, and each ``level`` that a group had too few subjects or cells of."""
        rows = [(name, reason, "") for name, reason in self.skipped.items()]
        for name, group in self.groups.items():
            dropped = [level for level in self.study.settings["levels"] or () if level not in group.design.levels]
            rows += [(name, "Too few of its subjects have enough cells.", level) for level in dropped]
        table = pd.DataFrame(rows, columns=["group", "reason", "level"], dtype=str).set_index("group")
        return table if any(table["level"]) else table.drop(columns="level")

    def group(self, name: str | None = None) -> GroupComparison:
        """The comparison within one group of ``by``. The name may be left out if there is only one."""
        return self.groups[self.study.group_name(name)]

    def by_sample(self, gene: str, group: str | None = None) -> pd.DataFrame:
        """A gene's mu and delta in each sample, with 95% intervals. The gene is given by its name or its symbol."""
        return self.group(group).by_sample(gene)

    def plot_gene(self, *genes: str, group: str | None = None) -> "Figure":
        """Each of these genes' mean and over-dispersion, sample by sample."""
        from pyvalid.analysis.compare.figures import by_sample

        if not genes:
            raise InputError("Name at least one gene to plot.")
        return by_sample([(self.group(group), gene, "") for gene in genes], self.condition).figure()

    def annotation(self) -> Annotation:
        lists = [(name, [level] * self.several, "", group.explained[level]) for name, group, level in self.contrasts()]
        responses = [
            (name, key, each.explained[key]) for name, each in self.groups.items() for key in each.interactions
        ]
        lists += [
            (name, [key] * (self.several or len(self.groups[name].interactions) > 1), "interaction_", found)
            for name, key, found in responses
        ]
        parts: dict[tuple[str, ...], list[pd.DataFrame]] = {}
        for name, level, start, found in lists:
            tests = {start + test: outcome.table for test, outcome in found.items()}
            table = pd.concat(tests, axis=1).drop(columns=["symbol", "first", "second"], level=1, errors="ignore")
            label = *[name] * (self.by is not None), *level
            parts.setdefault(label, []).append(table.set_axis(table.columns.map("_".join), axis=1))
        labels, tables = [*map("_".join, parts)], [pd.concat(each, axis=1) for each in parts.values()]
        uns = {"compare": {name: value for name, value in self.settings.items() if value is not None}}
        obs = cell_marks(self.study, "compare")
        if labels == [""]:
            return Annotation(var=tables[0], obs=obs, uns=uns)
        named = dict(zip(distinct_labels(labels, "-"), tables, strict=True))
        return Annotation(var=pd.DataFrame(index=tables[0].index), parts=named, obs=obs, uns=uns)
