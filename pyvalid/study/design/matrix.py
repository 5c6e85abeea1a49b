"""Which subject and condition each sample is, as a design matrix and the changes that are tested in it."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import linalg

from pyvalid.study.design.factor import Factor
from pyvalid.study.design.nesting import crossed
from pyvalid.study.design.sharing import find_effects, freedom_of
from pyvalid.study.model.effects import Effect
from pyvalid.support.errors import InputError, some

_TRIES = 300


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
    comparison: tuple[str, Mapping[str, float]]
    """The name and the levels' weights that it was made from."""
    is_interaction: bool = False
    """Then it is one response less another, and the first half of the kinds make up the first response."""

    @property
    def weights(self) -> NDArray[np.float64]:
        """Of the coefficients."""
        return self.signs @ self.rows

    def is_like(self, other: "Change") -> bool:
        """Whether it asks the same question, perhaps of another design."""
        return (self.comparison, self.labels) == (other.comparison, other.labels)

    @property
    def sides(self) -> NDArray[np.float64]:
        """(kind, 2) weights that give the positive side and the negative side: two levels, or two responses."""
        if self.is_interaction:
            first = 2 * np.arange(len(self.signs)) < len(self.signs)
            return np.column_stack([self.signs * first, -self.signs * ~first])
        parts = np.maximum(np.column_stack([self.signs, -self.signs]), 0)
        return parts / parts.sum(axis=0)


@dataclass(frozen=True, eq=False)
class Design:
    """The columns of X are an intercept, the condition, its products with the moderator, the moderator and the
    covariates. All but the first are centred.
    """

    subjects: tuple[str, ...]
    """Each sample's subject."""
    values: NDArray[np.float64]
    levels: tuple[str, ...]
    per: float | None
    """Those of the ``condition``, as a Factor has them. Without a condition there is one level."""
    covariates: pd.DataFrame
    own_slopes: bool = True
    """Whether subjects may respond to a quantity in their own ways. In fits of 0.3.0 they did not."""
    moderator: Factor | None = None
    """The column of an interaction: the response to the condition may differ between its levels."""
    parts: tuple[str, ...] = ()
    """What tells each sample from its subject's others in the same condition, if any has such."""
    contrasts: dict[str, dict[str, float]] = field(default_factory=dict)
    """The weights of the levels in each comparison that was asked for. By default each is against the reference."""
    adjusted: tuple[str, ...] = ()
    """How each term of ``adjust`` was read, in words."""
    in_blocks: bool = True
    """Whether it may be fitted in blocks of levels, if it has many. A block itself is fitted whole."""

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
        moderator: Factor | None = None,
        parts: Sequence[str] = (),
    ) -> Self:
        """From one value for each sample. With ``per`` the condition is numeric, and ``name`` labels its two sides."""
        subjects = tuple(map(str, np.asarray(subject)))
        tested = Factor.of(np.full(len(subjects), "") if condition is None else condition, levels, per, name)
        table = pd.DataFrame(index=range(len(subjects))) if covariates is None else covariates.reset_index(drop=True)
        table = table.loc[:, table.nunique() > 1].astype(float)
        design = cls(subjects, tested.values, tested.levels, per, table, moderator=moderator, parts=tuple(parts))
        if design.confounded:
            alone = [c for c in design.covariates if replace(design, covariates=design.covariates[[c]]).confounded]
            what = name if moderator is None else f"{name}, or its interaction with {moderator.name},"
            raise InputError(
                f"{what} is confounded with {some(alone or design.covariates)}: knowing the one gives the other, so "
                "their effects cannot be told apart. Leave that out of `adjust`, or add subjects that break the tie."
            )
        return design

    def describe(self) -> dict[str, Any]:
        """As JSON values."""
        moderator = self.moderator and vars(self.moderator) | {"values": self.moderator.values.tolist()}
        fields = {"subjects": list(self.subjects), "values": self.values.tolist(), "levels": list(self.levels)}
        fields |= {"covariates": self.covariates.to_dict("list"), "parts": list(self.parts)}
        return fields | {
            "per": self.per,
            "own_slopes": self.own_slopes,
            "moderator": moderator,
            "contrasts": self.contrasts,
        }

    @classmethod
    def from_description(cls, description: dict[str, Any]) -> Self:
        subjects, values, levels = (description[name] for name in ("subjects", "values", "levels"))
        moderator = description.get("moderator")
        return cls(
            tuple(subjects),
            np.array(values),
            tuple(levels),
            description["per"],
            pd.DataFrame(description["covariates"], index=range(len(subjects))),
            description.get("own_slopes", False),
            moderator
            and Factor(np.array(moderator["values"]), tuple(moderator["levels"]), moderator["per"], moderator["name"]),
            tuple(description.get("parts", ())),
            description.get("contrasts", {}),
        )

    @cached_property
    def condition(self) -> Factor:
        return Factor(self.values, self.levels, self.per)

    @property
    def conditions(self) -> NDArray:
        """Each sample's level, or its value of a numeric condition."""
        return self.condition.labels

    @property
    def strata(self) -> NDArray[np.intp]:
        """Each sample's position in ``levels``. Under a numeric condition all are alike."""
        return self.values.astype(np.intp) * (self.per is None)

    @cached_property
    def samples(self) -> pd.Index:
        """A name for each sample: its subject, and whatever else it takes to tell them apart."""
        names = pd.Index(self.subjects, dtype=str)
        for more in (self.conditions, () if self.moderator is None else self.moderator.labels, self.parts):
            if len(more) and (longer := names + [f", {each}" for each in more]).nunique() > names.nunique():
                names = longer
        return names.rename("sample")

    @property
    def coefficients(self) -> pd.Index:
        """A name for each column of ``matrix``."""
        changes, others = (
            [f"{level} against {factor.levels[0]}" for level in factor.levels[1:]]
            for factor in (self.condition, self._moderator)
        )
        products = [f"{change}, {other}" for change in changes for other in others]
        return pd.Index(["intercept", *changes, *products, *others, *self.covariates], name="coefficient")

    @cached_property
    def _moderator(self) -> Factor:
        return self.moderator or Factor(np.zeros(len(self.subjects)), ("",), None)

    def _terms(self, values: NDArray, moderators: NDArray) -> NDArray[np.float64]:
        changes, others = self.condition.columns(values), self._moderator.columns(moderators)
        return np.hstack([changes, (changes[:, :, None] * others[:, None, :]).reshape(len(values), -1), others])

    @cached_property
    def _centre(self) -> NDArray[np.float64]:
        return self._terms(self.values, self._moderator.values).mean(axis=0)

    @cached_property
    def matrix(self) -> NDArray[np.float64]:
        """(sample, coefficient). Column l is the change from the reference to ``levels[l]``."""
        covariates = self.covariates.to_numpy(float).reshape(len(self.subjects), -1)
        # A numeric covariate is measured in twice its sd, which is like the step of a balanced indicator (Gelman 2008).
        unit = np.where(np.isin(covariates, (0, 1)).all(axis=0), 1, 2 * covariates.std(axis=0))
        columns = np.hstack([self._terms(self.values, self._moderator.values), covariates / unit])
        return np.hstack([np.ones((len(columns), 1)), columns - columns.mean(axis=0)])

    @cached_property
    def pseudoinverse(self) -> NDArray[np.float64]:
        """(coefficient, sample): it gives the coefficients of least squares."""
        return np.linalg.pinv(self.matrix)

    def _rows(self, levels: Sequence[int] | NDArray, moderator: int) -> NDArray[np.float64]:
        """The rows of X for samples at these levels and one of the moderator's, with average covariates."""
        values = self.condition.at_levels[levels]
        terms = self._terms(values, np.full(len(values), self._moderator.at_levels[moderator])) - self._centre
        return np.hstack([np.ones((len(values), 1)), terms, np.zeros((len(values), self.covariates.shape[1]))])

    @property
    def profiles(self) -> NDArray[np.float64]:
        """(level, coefficient): the row of X for a sample at each level, with average covariates."""
        levels = np.arange(len(self.levels))
        return np.mean([self._rows(levels, at) for at in range(len(self._moderator.levels))], axis=0)

    def sides(self, level: int) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Which samples are at a level, and which at the reference. A numeric condition is cut at its mean."""
        return self.condition.places == level, self.condition.places == 0

    @cached_property
    def correlation(self) -> NDArray[np.float64]:
        """The prior covariance of the coefficients, in units of their sds."""
        changes, others = self.condition.correlation, self._moderator.correlation
        return linalg.block_diag(1.0, changes, np.kron(changes, others), others, np.eye(self.covariates.shape[1]))

    @property
    def tested(self) -> slice:
        """The columns of ``matrix`` whose changes are tested."""
        return slice(1, 1 + (len(self.levels) - 1) * len(self._moderator.levels))

    @cached_property
    def _groupings(self) -> list[NDArray[np.intp]]:
        """Each sample's subject, its subject's condition, and its subject's condition and level of the moderator."""
        groupings = [pd.factorize(np.array(self.subjects))[0]]
        for factor in (self.condition, self._moderator):
            groupings.append(crossed(groupings[-1], pd.factorize(factor.values)[0]))
        return groupings

    @cached_property
    def random_effects(self) -> tuple[Effect, ...]:
        """Those that samples share, beyond each sample's own."""
        return find_effects(self.matrix, self._groupings, self.values if self.own_slopes and self.per else None)

    @property
    def effects(self) -> tuple[str, ...]:
        """The random effects that each gene has a scale for."""
        return ("sample", *(effect.name for effect in self.random_effects))

    @cached_property
    def freedom(self) -> tuple[int, ...]:
        """The degrees of freedom for each of the ``effects``. Where there are none, the data cannot show its size."""
        return freedom_of(self.matrix, self.random_effects)

    @property
    def replicated(self) -> bool:
        """Whether anything shows how far subjects differ by chance. Several samples of one subject do not."""
        repeats = self._groupings[-1].max() + 1 < len(self.subjects)
        return len(set(self.subjects)) > 1 and self.freedom[int(repeats)] > 0

    @property
    def comparisons(self) -> dict[str, dict[str, float]]:
        """The ``contrasts``, or else each level against the reference."""
        return self.contrasts or {level: {level: 1.0, self.levels[0]: -1.0} for level in self.levels[1:]}

    @cached_property
    def every_change(self) -> dict[str, Change]:
        """The ``changes`` and the ``interactions``."""
        levels = set(self.levels)
        known = [(name, weights) for name, weights in self.comparisons.items() if levels.issuperset(weights)]
        return {key: change for name, weights in known for key, change in self._changes(name, weights).items()}

    @cached_property
    def changes(self) -> dict[str, Change]:
        """Each of the ``comparisons`` whose levels have samples."""
        return {name: change for name, change in self.every_change.items() if not change.is_interaction}

    @cached_property
    def interactions(self) -> dict[str, Change]:
        """How each of those differs between each level of the moderator and its first."""
        return {name: change for name, change in self.every_change.items() if change.is_interaction}

    def _changes(self, name: str, weights: Mapping[str, float]) -> dict[str, Change]:
        """The response is averaged over the levels of the moderator that have samples of every level that it needs."""
        at, signs = np.array([self.levels.index(level) for level in weights]), np.array([*weights.values()])
        first, second = (" and ".join(level for level in weights if side * weights[level] > 0) for side in (1, -1))
        chosen, others = self.condition.places == at[:, None], self._moderator
        kinds = {
            level: (self._rows(at, place), samples)
            for place, level in enumerate(others.levels)
            if (samples := chosen & (others.places == place)).any(axis=1).all()
        }
        if not kinds:
            return {}
        rows, members = zip(*kinds.values(), strict=True)
        found = {name: Change((first, second), np.mean(rows, axis=0), signs, np.any(members, axis=0), (name, weights))}
        base, *rest = kinds
        for level in rest:
            both_rows, both = (np.vstack(pair) for pair in zip(kinds[level], kinds[base], strict=True))
            change = Change((level, base), both_rows, np.append(signs, -signs), both, (name, weights), True)
            found[f"{name}, {level} against {base}"] = change
        return found

    def lacking(self) -> list[str]:
        """Sentences on what cannot be tested for want of samples. If that is everything, it is refused."""
        absent, notes = [name for name in self.comparisons if name not in self.changes], []
        within = f" within one level of {self.moderator.name}" if self.moderator else ""
        if absent:
            notes.append(f"Some level of {some(absent)} has no sample{within}, so that cannot be tested.")
        if self.moderator and len(self.interactions) < len(self.changes) * (len(self.moderator.levels) - 1):
            notes.append(
                f"Some levels of {self.moderator.name} lack a level of the condition, so "
                f"{'those are left out' if self.interactions else 'there is no interaction to test'}."
            )
        if notes and not (self.interactions if self.moderator else self.changes):
            raise InputError(" ".join(notes))
        return notes

    def block(self, levels: Set[str], comparisons: Mapping[str, Mapping[str, float]]) -> tuple[Self, NDArray[np.bool_]]:
        """The design of just these levels, with these ``contrasts``, and which samples it has."""
        is_wanted = np.array([level in levels for level in self.levels])
        kept = is_wanted[self.condition.places]
        covariates = self.covariates[kept].reset_index(drop=True)
        design = replace(
            self,
            subjects=tuple(compress(self.subjects, kept)),
            values=(is_wanted.cumsum() - 1.0)[self.condition.places[kept]],
            levels=tuple(compress(self.levels, is_wanted)),
            covariates=covariates.loc[:, covariates.nunique() > 1],
            moderator=self.moderator and replace(self.moderator, values=self.moderator.values[kept]),
            parts=tuple(compress(self.parts, kept)),
            in_blocks=False,
            contrasts={name: dict(weights) for name, weights in comparisons.items()},
        )
        return design, kept

    @property
    def confounded(self) -> bool:
        """Whether the covariates leave some change of condition unknowable."""
        if not self.covariates.shape[1]:
            return False

        def gain(matrix: NDArray) -> int:
            return np.linalg.matrix_rank(matrix) - np.linalg.matrix_rank(np.delete(matrix, self.tested, axis=1))

        return gain(self.matrix) < gain(self.matrix[:, : -self.covariates.shape[1]])

    def relabellings(self, count: int, rng: np.random.Generator) -> list[Self]:
        """Up to ``count`` designs with the conditions shuffled, those least like this one first.

        A subject in several conditions has them shuffled, and the other subjects swap conditions with those at their
        level of the moderator. A subject's samples in one condition stay together. No two differ only in the names of
        the levels.
        """
        subject, unit = self._groupings[:2]
        first = np.unique(unit, return_index=True)[1]
        codes, given = subject[first], self.values[first]
        block = np.where(np.bincount(codes)[codes] > 1, codes, -1 - self._moderator.places[first])
        found = {self._partition(self.values): self.values}
        for _ in range(_TRIES + count):
            values = np.empty_like(given)
            values[np.argsort(block, kind="stable")] = given[np.lexsort([rng.random(len(block)), block])]
            found.setdefault(self._partition(values[unit]), values[unit])
        others = sorted([*found.values()][1:], key=self._likeness)
        designs = (replace(self, values=values) for values in others)
        usable = (each for each in designs if not each.confounded and each.changes.keys() == self.changes.keys())
        return [design for _, design in zip(range(count), usable, strict=False)]

    def _likeness(self, values: NDArray) -> float:
        """The sum of the squared covariances between the condition's columns and those that these values would give."""
        if self.per is not None:
            return round(float(self.matrix[:, 1] @ values / self.per) ** 2, 9)
        size = len(self.levels)
        both = np.bincount((self.values * size + values).astype(int), minlength=size**2).reshape(size, size)
        return round(float(((both - np.outer(both.sum(axis=1), both.sum(axis=0)) / len(values))[1:, 1:] ** 2).sum()), 9)

    def _partition(self, values: NDArray) -> bytes:
        return (pd.factorize(values)[0] if self.per is None else values).tobytes()
