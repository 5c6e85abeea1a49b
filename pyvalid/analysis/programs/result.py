"""What ``programs`` found, over all its groups."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.analysis.annotation import Analysis, Annotation, distinct_labels
from pyvalid.analysis.calls.adjusted import with_calls
from pyvalid.analysis.calls.changes import Thresholds
from pyvalid.analysis.calls.efdr import Rule
from pyvalid.analysis.calls.marking import marked
from pyvalid.analysis.programs.group import GroupPrograms
from pyvalid.analysis.programs.pairs import pair_tables
from pyvalid.study.fit import StudyFit
from pyvalid.support.files import write_csv


@dataclass(frozen=True, eq=False, repr=False)
class FoundPrograms(Analysis):
    """``programs``, ``genes``, ``pairs``, ``samples`` and ``scores``, each worked out when it is first wanted.

    Tables have the column ``group`` with ``by``, and ``contrast`` if there are several. Changes are of a level
    (``first``) over the reference (``second``).
    """

    study: StudyFit
    groups: Mapping[str, GroupPrograms]
    rule: Rule
    fold: float
    pair_genes: int
    listed: NDArray[np.intp] | None
    """(2, pair) positions of the pairs that the user asked for."""

    @classmethod
    def of(cls, study: StudyFit, thresholds: Thresholds, pair_genes: int, listed: NDArray | None = None) -> Self:
        groups = {name: GroupPrograms(study, fit) for name, fit in study.groups.items()}
        return cls(study, groups, thresholds.rule, thresholds.dispersion_fold, pair_genes, listed)

    def group(self, name: str | None = None) -> GroupPrograms:
        """The programs of one group of ``by``. The name may be left out if there is only one."""
        return self.groups[self.study.group_name(name)]

    @property
    def condition(self) -> str | None:
        return self.study.settings["condition"]

    def _by_group(self, part: Callable[[GroupPrograms], pd.DataFrame]) -> pd.DataFrame:
        return pd.concat(marked(self.study, part(group), name) for name, group in self.groups.items())

    @cached_property
    def programs(self) -> pd.DataFrame:
        """Each program's genes and whether it looks technical. With a condition, also the change in its variance."""
        if self.condition is None:
            return self._by_group(lambda group: group.programs)
        parts = (
            marked(self.study, table, name, change, mixed=True)
            for name, group in self.groups.items()
            for change, table in group.changed(self.fold)
        )
        return with_calls(pd.concat(parts), self.rule.efdr)

    @cached_property
    def genes(self) -> pd.DataFrame:
        """Each gene's over-dispersion as ``shared`` and ``own``, and its weight in each program."""
        return self._by_group(lambda group: group.genes)

    @property
    def samples(self) -> pd.DataFrame:
        """Each program's variance in each sample."""
        return self._by_group(lambda group: group.samples)

    @property
    def scores(self) -> pd.DataFrame:
        """Each cell's score in each program of its group. This reads the counts again."""
        return self._by_group(lambda group: group.scores)

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """Each pair's correlation and, with a condition, its change. In each group and contrast, calls come first."""
        parts, genes, symbols = [], self.study.genes, self.study.symbols
        for name, fit in self.study.groups.items():
            changes = fit.design.every_change
            for key, table in pair_tables(fit, changes, self.rule, self.pair_genes, self.listed).items():
                places = {column: table.pop(column).to_numpy() for column in ("gene", "partner")}
                names = {column: genes[at] for column, at in places.items()}
                if symbols is not None:
                    names |= {
                        column: symbols.to_numpy()[at]
                        for column, at in zip(("symbol", "partner_symbol"), places.values(), strict=True)
                    }
                parts.append(
                    pd.concat(
                        [
                            pd.DataFrame(names, table.index),
                            marked(self.study, table, name, changes.get(key), mixed=True),
                        ],
                        axis=1,
                    )
                )
        return pd.concat(parts, ignore_index=True)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {"programs": self.programs, "genes": self.genes, "pairs": self.pairs, "samples": self.samples}

    def write(self, folder: Path) -> None:
        """The page shows only the first pairs, and the file has them all."""
        super().write(folder)
        (folder / "pairs.csv").unlink()
        write_csv(self.pairs, folder / "pairs.csv")

    def annotation(self) -> Annotation:
        """With ``by``, each name ends with its group's, and the other groups' cells have no score."""
        labels = distinct_labels([*self.groups], "-") if self.study.settings["by"] is not None else [""]
        parts, obs, listed = {}, [], dict[str, str]()
        for label, group in zip(labels, self.groups.values(), strict=True):
            parts[label] = group.genes[["shared", "own", *group.weights]]
            obs.append(group.scores.add_suffix(f"_{label}" * bool(label)))
            listed |= dict(zip(obs[-1], group.programs["genes"], strict=True))
        var = parts.pop("", pd.DataFrame(index=self.study.genes))
        return Annotation(
            var=var, parts=parts, obs=pd.concat(obs, axis=1) if listed else None, uns={"programs": listed}
        )
