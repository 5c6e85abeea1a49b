"""The samples of a real study, and two groups made of them that differ in nothing but chance."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.data.counts import Counts
from pyvalid.study.design.matrix import Design
from pyvalid.study.design.samples import Study
from pyvalid.study.fit import StudyFit
from pyvalid.study.group import GroupFit
from pyvalid.study.inference.screens import blocks, is_screen
from pyvalid.support.errors import InputError

GROUPS = ("A", "B")
# With fewer samples, a relabelling would leave a group without a replicate.
_FEWEST_SAMPLES, _FEWEST_CELLS = 4, 4
_TRIES = 100


@dataclass(frozen=True, eq=False)
class Subjects:
    """Arrays have a row for each sample, in the order of the counts' batches."""

    subject: NDArray[np.intp]
    condition: NDArray[np.float64]
    covariates: NDArray[np.float64]
    """(sample, column): the real condition and whatever else is adjusted for."""
    levels: int

    @classmethod
    def of_batches(cls, counts: Counts) -> Self:
        """Each batch is a subject, and all are in one condition."""
        size = len(counts.batches)
        return cls(np.arange(size), np.zeros(size), np.zeros((size, 0)), 1)

    @classmethod
    def of_study(cls, counts: Counts, study: Study, min_cells: int) -> tuple[Self, Counts]:
        """The samples that ``compare`` would keep, and their cells, with a batch for each sample."""
        arranged = study.arrange(min_cells=min_cells)
        return cls._of_design(counts, arranged.design, arranged.sample)

    @classmethod
    def of_group(cls, study: StudyFit, fit: GroupFit, genes: NDArray[np.intp]) -> tuple[Self, Counts]:
        """The same for a group that is already fitted, and for those of its fitted genes."""
        counts = study.group_counts(fit, genes)
        if study.settings["size_factors"] is not None:
            counts = replace(counts, cell_table=counts.cell_table.assign(size_factor=fit.size_factors))
        return cls._of_design(counts, fit.design, fit.sample)

    @classmethod
    def _of_design(cls, counts: Counts, design: Design, sample: NDArray[np.integer]) -> tuple[Self, Counts]:
        """``compare`` fits a screen in blocks of levels that are much alike, so the first block stands for them all."""
        if is_screen(design):
            design, chosen = blocks(design, {})[0]
            sample = np.append(np.where(chosen, chosen.cumsum() - 1, -1), -1)[sample]
        counts = replace(counts.select(cells=sample >= 0), batch=sample[sample >= 0].astype(str))
        order, subject = counts.batches.astype(int), pd.factorize(np.array(design.subjects))[0]
        return cls(subject[order], design.values[order], design.matrix[order, 1:], len(design.levels)), counts

    @property
    def replicates(self) -> int:
        """The samples, with those of one subject in one condition counted as one."""
        return len({*zip(self.subject, self.condition, strict=True)})

    @property
    def paired(self) -> bool:
        return len(set(self.subject)) < self.replicates

    @property
    def relabelled(self) -> bool:
        """Whether whole samples go to the groups. If too few are left by the covariates, their cells are halved."""
        terms = np.linalg.matrix_rank(np.c_[np.ones(len(self.subject)), self.covariates])
        return self.replicates >= max(_FEWEST_SAMPLES, terms + 2)

    def divide(self, sample: NDArray[np.intp], rng: np.random.Generator) -> pd.DataFrame:
        """Each cell's ``group``, ``subject``, ``sample`` and covariates, given its sample.

        The groups take turns within each real condition, and within each subject that is in several. So they
        are as balanced as the study allows, and what the real condition does is no difference between them.
        """
        if not self.relabelled:
            if len(sample) < _FEWEST_CELLS:
                raise InputError(f"There are {len(sample)} cells, which are too few to make two groups of.")
            turn = np.lexsort([rng.random(len(sample)), sample]).argsort()
            return pd.DataFrame({"group": np.take(GROUPS, turn % 2), "subject": sample, "sample": sample})
        conditions = pd.Series(self.condition).groupby(self.subject)
        rank = conditions.rank(method="dense").to_numpy(int) - 1
        # A subject can have one sample in each group, so further ones stand as the pairs of further subjects.
        subject = self.subject + rank // 2 * conditions.ngroups
        table = pd.DataFrame(self.covariates).add_prefix("covariate_")
        terms = np.c_[np.ones(len(rank)), self.covariates]
        for _ in range(_TRIES):
            turn = np.lexsort([rng.random(conditions.ngroups), conditions.mean(), conditions.nunique()]).argsort()
            side = (turn[self.subject] + rank + 1 + rng.integers(2)) % 2
            if np.linalg.matrix_rank(np.c_[terms, side]) > np.linalg.matrix_rank(terms):  # not confounded
                break
        return table.assign(group=np.take(GROUPS, side), subject=subject).iloc[sample].reset_index(names="sample")
