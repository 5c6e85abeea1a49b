"""The random effects that a design's samples share, and the degrees of freedom of each."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pyvalid.study.model.effects import Effect

_NAMES = ("subject", "condition", "combination")


def find_effects(matrix: NDArray, groupings: Sequence[NDArray[np.intp]], doses: NDArray | None) -> tuple[Effect, ...]:
    """Each is nested in the next. ``groupings`` are each sample's subject, and then its finer groups, as in Design.

    Samples that differ in nothing that is tested always share an effect, or they would count as replicates. Any other
    effect is left out if too few samples share it to tell it from the one below. They are then taken to be independent,
    which errs on the safe side. A subject with a series of ``doses`` also has a slope of its own; with two doses, the
    effects below already hold the differences between slopes.
    """
    size, subject = len(matrix), groupings[0]
    groups = [int(codes.max()) + 1 for codes in groupings]
    effects = [
        Effect(name, codes, np.ones(size))
        for at, (name, codes) in enumerate(zip(_NAMES, groupings, strict=True))
        if groups[at] < size and groups[at] not in groups[:at]
    ][::-1]
    distinct = np.bincount(subject[np.unique(groupings[1], return_index=True)[1]])
    if doses is not None and distinct.max() > 2 and (distinct > 1).sum() > 1:
        own = doses - (np.bincount(subject, doses) / np.bincount(subject))[subject]
        effects.insert(-1, Effect("response", subject, own / (2 * doses.std())))
    needed = int(groups[-1] < size)
    while len(effects) > needed and not freedom_of(matrix, effects)[needed]:
        del effects[needed]
    return tuple(effects)


def freedom_of(matrix: NDArray, effects: Sequence[Effect]) -> tuple[int, ...]:
    """By how much each effect raises the rank of X and of the later effects, the samples' own effect first.

    An effect's loadings are either all 1, so that it spans the later effects, or orthogonal to them.
    """
    ranks, spanned, tolerance = [np.linalg.matrix_rank(matrix)], 0, 1e-8 * np.linalg.norm(matrix)
    for effect in reversed(effects):
        squares = effect.project(effect.loading)
        matrix = matrix - (effect.loading * effect.spread(effect.project(matrix.T) / np.maximum(squares, 1e-300))).T
        spanned = int(np.count_nonzero(squares)) + (0 if (effect.loading == 1).all() else spanned)
        ranks.append(spanned + np.linalg.matrix_rank(matrix, tolerance))
    return tuple(np.diff([*ranks, len(matrix)])[::-1].tolist())
