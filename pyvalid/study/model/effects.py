"""A random effect that several samples share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

# Up to here, one matrix product sums the groups sooner than gathering their samples does.
_FEW_GROUPS = 32


@dataclass(frozen=True, eq=False)
class Effect:
    """Sample s gains loading_s u_g, where g is its group, and each u_g is Normal about 0 with the gene's own sd."""

    name: str
    group: NDArray[np.intp]
    """(sample,), numbered from 0 without gaps."""
    loading: NDArray[np.float64]
    """(sample,). It is 1 for an effect on the level, and a sample's dose for an effect on the slope."""

    @cached_property
    def groups(self) -> int:
        return int(self.group.max()) + 1

    @property
    def matrix(self) -> NDArray[np.float64]:
        """(sample, group): Z."""
        return np.eye(self.groups)[self.group] * self.loading[:, None]

    @cached_property
    def _members(self) -> NDArray[np.float64]:
        return np.eye(self.groups)[self.group]

    @cached_property
    def _slots(self) -> list[tuple[NDArray[np.intp], NDArray[np.intp]]]:
        """For a group's first sample, its second and so on: the groups that have one, and those samples."""
        rank = pd.Series(self.group).groupby(self.group).cumcount().to_numpy()
        order = np.lexsort([self.group, rank])
        return [(self.group[at], at) for at in np.split(order, np.bincount(rank).cumsum()[:-1])]

    def total(self, values: NDArray) -> NDArray[np.float64]:
        """Sums from (..., sample) to (..., group), in time proportional to the samples."""
        if self.groups <= _FEW_GROUPS:
            return (values.reshape(-1, len(self.group)) @ self._members).reshape(*values.shape[:-1], self.groups)
        sums = values.take(self._slots[0][1], axis=-1)
        for groups, samples in self._slots[1:]:
            sums[..., slice(None) if len(groups) == self.groups else groups] += values.take(samples, axis=-1)
        return sums

    def project(self, values: NDArray) -> NDArray[np.float64]:
        """values Z."""
        return self.total(values * self.loading)

    def spread(self, values: NDArray) -> NDArray[np.float64]:
        """From (..., group) to each sample's own group."""
        return values.take(self.group, axis=-1)
