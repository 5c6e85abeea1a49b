"""Which subject and condition each sample is, as a design matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from pyvalid.study.model.effects import Effect
from pyvalid.support.errors import InputError, some

_TRIES = 300


def find_samples(subject: ArrayLike, condition: ArrayLike | None = None) -> tuple[NDArray[np.intp], pd.DataFrame]:
    """Each cell's sample, and a table of the samples' ``subject`` and ``condition``, sorted by both."""
    cells = pd.DataFrame(
        {"subject": np.asarray(subject), "condition": "" if condition is None else np.asarray(condition)}
    )
    groups = cells.groupby(["subject", "condition"])
    return groups.ngroup().to_numpy(), groups.size().index.to_frame(index=False)


@dataclass(frozen=True, eq=False)
class Design:
    """The columns of X are an intercept, the condition and the covariates. All but the first are centred."""

    subjects: tuple[str, ...]
    """Each sample's subject."""
    values: NDArray[np.float64]
    """Each sample's position in ``levels``, or the value of a numeric condition."""
    levels: tuple[str, ...]
    """The reference first. A numeric condition has two, its low and its high side. Without a condition there is one."""
    per: float | None
    """For a numeric condition, how far apart the two ``levels`` are."""
    covariates: pd.DataFrame
    own_slopes: bool = True
    """Whether subjects may respond to a quantity in their own ways. In fits of 0.3.0 they did not."""

    @classmethod
    def of(
        cls,
        subject: ArrayLike,
        condition: ArrayLike | None = None,
        *,
        levels: Sequence[str] | None = None,
        per: float | None = None,
        covariates: pd.DataFrame | None = None,
        name: str = "condition",
    ) -> Self:
        """From one value for each sample. With ``per`` the condition is numeric, and ``name`` labels its two sides."""
        subjects = tuple(map(str, np.asarray(subject)))
        given = np.full(len(subjects), "") if condition is None else np.asarray(condition)
        if per is None:
            labels = given.astype(str)
            levels = sorted(set(labels.tolist())) if levels is None else levels
            values = pd.Index(levels).get_indexer(labels).astype(float)
        else:
            levels, values = (f"low {name}", f"high {name}"), given.astype(float)
        table = pd.DataFrame(index=range(len(subjects))) if covariates is None else covariates.reset_index(drop=True)
        design = cls(subjects, values, tuple(levels), per, table.loc[:, table.nunique() > 1].astype(float))
        if design.confounded:
            alone = [c for c in design.covariates if replace(design, covariates=design.covariates[[c]]).confounded]
            raise InputError(
                f"{name} is confounded with {some(alone or design.covariates)}: knowing the one gives the other, so "
                "their effects cannot be told apart. Leave that out of `adjust`, or add subjects that break the tie."
            )
        return design

    def describe(self) -> dict[str, Any]:
        """As JSON values."""
        fields = {"subjects": list(self.subjects), "values": self.values.tolist(), "levels": list(self.levels)}
        return fields | {"per": self.per, "covariates": self.covariates.to_dict("list"), "own_slopes": self.own_slopes}

    @classmethod
    def from_description(cls, description: dict[str, Any]) -> Self:
        subjects, values, levels = (description[name] for name in ("subjects", "values", "levels"))
        covariates = pd.DataFrame(description["covariates"], index=range(len(subjects)))
        own_slopes = description.get("own_slopes", False)
        return cls(tuple(subjects), np.array(values), tuple(levels), description["per"], covariates, own_slopes)

    @property
    def conditions(self) -> NDArray:
        """Each sample's level, or its value of a numeric condition."""
        return np.array(self.levels)[self.values.astype(int)] if self.per is None else self.values

    @property
    def samples(self) -> pd.Index:
        """A name for each sample."""
        if len(set(self.subjects)) == len(self.subjects):
            return pd.Index(self.subjects, name="sample")
        names = zip(self.subjects, self.conditions.tolist(), strict=True)
        return pd.Index([f"{subject}, {condition}" for subject, condition in names], name="sample")

    @property
    def coefficients(self) -> pd.Index:
        """A name for each column of ``matrix``."""
        changes = (f"{level} against {self.levels[0]}" for level in self.levels[1:])
        return pd.Index(["intercept", *changes, *self.covariates], name="coefficient")

    @cached_property
    def matrix(self) -> NDArray[np.float64]:
        """(sample, coefficient). Column l is the change from the reference to ``levels[l]``."""
        changes = self._changes(self.values)
        covariates = self.covariates.to_numpy(float).reshape(len(self.subjects), -1)
        # A numeric covariate is measured in twice its sd, which is like the step of a balanced indicator (Gelman 2008).
        unit = np.where(np.isin(covariates, (0, 1)).all(axis=0), 1, 2 * covariates.std(axis=0))
        columns = np.hstack([changes, covariates / unit])
        return np.hstack([np.ones((len(columns), 1)), columns - columns.mean(axis=0)])

    def _changes(self, values: NDArray) -> NDArray[np.float64]:
        return np.eye(len(self.levels))[values.astype(int), 1:] if self.per is None else values[:, None] / self.per

    @property
    def profiles(self) -> NDArray[np.float64]:
        """(level, coefficient): the row of X for a sample at each level, with average covariates."""
        at = np.arange(len(self.levels)) if self.per is None else self.values.mean() + self.per * np.array([-0.5, 0.5])
        rows = np.zeros((len(self.levels), self.matrix.shape[1]))
        rows[:, 0], rows[:, 1 : len(self.levels)] = 1, self._changes(at) - self._changes(self.values).mean(axis=0)
        return rows

    def sides(self, level: int) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Which samples are at a level, and which at the reference. A numeric condition is cut at its mean."""
        places = self.values if self.per is None else self.values > self.values.mean()
        return places == level, places == 0

    @property
    def correlation(self) -> NDArray[np.float64]:
        """The prior covariance of the coefficients, in units of their sds.

        Levels are exchangeable, so the choice of reference changes no result, and neither does ``per``.
        """
        matrix, changes = np.eye(self.matrix.shape[1]), slice(1, len(self.levels))
        scale = 1 if self.per is None else (self.per / (2 * self.values.std())) ** 2
        matrix[changes, changes] = scale * (matrix[changes, changes] + 1) / 2
        return matrix

    @cached_property
    def random_effects(self) -> tuple[Effect, ...]:
        """Those that samples share, beyond each sample's own.

        There are none if too few samples share a subject to tell the two apart. The samples are then taken to be
        independent, which errs on the safe side. A subject with a series of doses also has a slope of its own; with two
        samples a subject, the samples' own effects already hold the differences between slopes.
        """
        codes = pd.factorize(np.array(self.subjects))[0]
        subject, sizes = Effect("subject", codes, np.ones(len(codes))), np.bincount(codes)
        effects = (subject,)
        if self.own_slopes and self.per is not None and sizes.max() > 2 and (sizes > 1).sum() > 1:
            doses = self.values - (np.bincount(codes, self.values) / sizes)[codes]
            effects = (Effect("response", codes, doses / (2 * self.values.std())), subject)  # type: ignore[assignment]
        while effects and not _freedom(self.matrix, effects)[0]:
            effects = effects[1:]  # type: ignore[assignment]
        return effects

    @property
    def effects(self) -> tuple[str, ...]:
        """The random effects that each gene has a scale for."""
        return ("sample", *(effect.name for effect in self.random_effects))

    @cached_property
    def freedom(self) -> tuple[int, ...]:
        """The degrees of freedom for each of the ``effects``. Where there are none, the data cannot show its size."""
        return _freedom(self.matrix, self.random_effects)

    @property
    def tested(self) -> slice:
        """The columns of ``matrix`` whose changes are tested."""
        return slice(1, len(self.levels))

    @cached_property
    def changes(self) -> dict[str, "Change"]:
        """Each level but the reference, against the reference."""
        return {
            level: Change(
                (level, self.levels[0]), self.profiles[[at, 0]], np.array([1.0, -1]), np.array(self.sides(at))
            )
            for at, level in enumerate(self.levels[1:], 1)
        }

    @property
    def confounded(self) -> bool:
        """Whether the covariates leave some change of condition unknowable."""
        others = np.delete(self.matrix, slice(1, len(self.levels)), axis=1)
        return bool(np.linalg.matrix_rank(self.matrix) < np.linalg.matrix_rank(others) + len(self.levels) - 1)

    def relabellings(self, count: int, rng: np.random.Generator) -> list[Self]:
        """Up to ``count`` designs with the conditions shuffled, those least like this one first.

        A subject with several samples has them shuffled, and the other subjects swap conditions among themselves. No
        two differ only in the names of the levels.
        """
        codes = pd.factorize(np.array(self.subjects))[0]
        block = np.where(np.bincount(codes)[codes] > 1, codes, -1)
        found = {self._partition(self.values): self.values}
        for _ in range(_TRIES + count):
            values = np.empty_like(self.values)
            values[np.argsort(block, kind="stable")] = self.values[np.lexsort([rng.random(len(block)), block])]
            found.setdefault(self._partition(values), values)
        ours = self.matrix[:, 1 : len(self.levels)]
        others = sorted(
            [*found.values()][1:], key=lambda values: ((ours.T @ self._changes(values)) ** 2).sum().round(9)
        )
        usable = (design for values in others if not (design := replace(self, values=values)).confounded)
        return [design for _, design in zip(range(count), usable, strict=False)]

    def _partition(self, values: NDArray) -> bytes:
        return (pd.factorize(values)[0] if self.per is None else values).tobytes()


class Change(NamedTuple):
    """A contrast: a signed sum over some kinds of sample, such as a level less the reference."""

    labels: tuple[str, str]
    """What to call its positive side and its negative side."""
    rows: NDArray[np.float64]
    """(kind, coefficient): the row of X for a sample of each kind."""
    signs: NDArray[np.float64]
    """(kind,) weights that sum to 0."""
    samples: NDArray[np.bool_]
    """(kind, sample): which samples are of each kind."""

    @property
    def weights(self) -> NDArray[np.float64]:
        """Of the coefficients."""
        return self.signs @ self.rows

    @property
    def sides(self) -> NDArray[np.float64]:
        """(kind, 2) weights that average the kinds of the positive side, and those of the negative side."""
        parts = np.maximum(np.column_stack([self.signs, -self.signs]), 0)
        return parts / parts.sum(axis=0)


def _freedom(matrix: NDArray, effects: Sequence[Effect]) -> tuple[int, ...]:
    """By how much each effect raises the rank of X and of the later effects, the samples' own effect first.

    An effect's loadings are either all 1, so that it spans the later effects, or orthogonal to them.
    """
    ranks, spanned, tolerance = [np.linalg.matrix_rank(matrix)], 0, 1e-8 * np.linalg.norm(matrix)
    for effect in reversed(effects):
        squares = effect.project(effect.loading[:, None])
        matrix = matrix - effect.loading[:, None] * effect.spread(effect.project(matrix) / np.maximum(squares, 1e-300))
        spanned = np.count_nonzero(squares) + (0 if (effect.loading == 1).all() else spanned)
        ranks.append(spanned + np.linalg.matrix_rank(matrix, tolerance))
    return tuple(np.diff([*ranks, len(matrix)])[::-1].tolist())
