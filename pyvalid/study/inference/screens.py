"""Designs with many levels, such as a screen of perturbations, in time proportional to the levels.

A gene's regression takes time that grows with the cube of its coefficients. But one level says nothing about another's
change, beyond how far the gene's samples scatter, and a few dozen samples show that well. So the levels are taken in
blocks, each with the reference's samples, and the blocks' results are put together in the form of the whole design.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyvalid.study.cells.tally import Tally
from pyvalid.study.design.matrix import Change, Design
from pyvalid.study.inference.posterior import AMPLE_FREEDOM
from pyvalid.study.model.priors import Priors
from pyvalid.support.progress import Advance

MOST_LEVELS = 12
"""A design with more is taken in blocks."""
# A block has this many levels, or more where the reference would otherwise be most of its samples.
_BLOCK_LEVELS = (8, 40)
_OF_SAMPLES = ("shifts", "depth", "information")
_OF_EFFECTS = ("mean_scales", "mean_spread", "dispersion_scales", "dispersion_spread", "scale_rise")

type Comparisons = Mapping[str, Mapping[str, float]]


class Block(NamedTuple):
    design: Design
    samples: NDArray[np.bool_]
    """Which of the whole design's it has."""

    def priors(self, priors: Priors, whole: Design) -> Priors:
        """Its own, from those of the whole design."""
        own = {name: np.asarray(getattr(priors, name))[..., self.samples] for name in _OF_SAMPLES}
        return replace(priors, **own, **_for_effects(priors, whole, self.design))


def is_screen(design: Design) -> bool:
    return design.in_blocks and len(design.levels) > MOST_LEVELS


def blocks(design: Design, comparisons: Comparisons) -> list[Block]:
    """Blocks that hold every level once, and then one for each comparison that none of those holds."""
    reference, *others = design.levels
    in_reference = np.count_nonzero(design.values == 0)
    size = np.clip(in_reference * len(others) / (len(design.values) - in_reference), *_BLOCK_LEVELS)
    count = int(np.ceil(len(others) / size))
    # Blocks of up to twice that size are quicker, if each then has the samples to know the genes' scales well.
    ample = (design.freedom[0] - in_reference + 1) // max(AMPLE_FREEDOM - in_reference + 1, 1)
    count = ample if count / 2 <= ample < count else count
    dealt, home = (
        [set(others[at::count]) for at in range(count)],
        {level: at % count for at, level in enumerate(others)},
    )
    held: list[dict[str, Mapping[str, float]]] = [{} for _ in dealt]
    for name, weights in comparisons.items():
        first, *rest = {home[level] for level in weights if level != reference}
        if rest:
            dealt.append(dealt[first] | set(weights))
            held.append({})
        held[-1 if rest else first][name] = weights
    return [Block(*design.block(levels | {reference}, own)) for levels, own in zip(dealt, held, strict=True)]


def learn_in_blocks(learn: Callable[[Tally, Design], Priors], tally: Tally, design: Design) -> Priors:
    """The average of the blocks' priors. Their shifts are made to agree in the reference's samples."""
    parts = blocks(design, {})
    found = [learn(tally.select(samples=part.samples), part.design) for part in parts]
    shared = {
        field.name: np.mean([getattr(each, field.name) for each in found], axis=0)
        for field in fields(Priors)
        if field.name not in (*_OF_SAMPLES, *_OF_EFFECTS)
    }
    widened = [_for_effects(each, part.design, design) for each, part in zip(found, parts, strict=True)]
    shared |= {name: np.mean([each[name] for each in widened], axis=0) for name in _OF_EFFECTS}
    anchors = [
        each.shifts[:, part.design.values == 0].mean(1, keepdims=True) for each, part in zip(found, parts, strict=True)
    ]
    shifts = [each.shifts - anchor + np.mean(anchors, axis=0) for each, anchor in zip(found, anchors, strict=True)]
    for name in _OF_SAMPLES[1:]:
        shared[name] = _gathered([np.asarray(getattr(each, name)) for each in found], parts)
    return Priors(**shared, shifts=_gathered(shifts, parts))


def estimate_in_blocks(
    estimate: Callable[..., Any],
    tally: Tally,
    design: Design,
    priors: Priors,
    changes: Mapping[str, Change],
    level: NDArray,
    advance: Advance,
) -> Any:
    """The Estimates of the whole design. A gene's ``epsilon`` is that of the first block."""
    parts, found = blocks(design, dict(change.comparison for change in changes.values())), []
    for part, kept in parts:
        wanted = {name: change for name, change in part.every_change.items() if name in changes}
        narrowed = Block(part, kept).priors(priors, design)
        found.append(estimate(tally.select(samples=kept), part, narrowed, wanted, level=level))
        advance(len(found), len(parts))

    def joined(layer: str) -> Any:
        """The coefficients give each sample what its block predicts. The gene's slope may follow them."""
        each = [(getattr(one, layer), part.design) for one, part in zip(found, parts, strict=True)]
        predicted = [own.coefficients[:, : block.matrix.shape[1]] @ block.matrix.T for own, block in each]
        rest = np.mean([own.coefficients[:, block.matrix.shape[1] :] for own, block in each], axis=0)
        return each[0][0]._replace(
            coefficients=np.hstack([_gathered(predicted, parts) @ design.pseudoinverse.T, rest]),
            scales=np.exp(np.mean([np.log(own.scales[:, _places(block, design)]) for own, block in each], axis=0)),
            own=_gathered([own.own for own, _ in each], parts),
            own_sd=_gathered([own.own_sd for own, _ in each], parts),
        )

    return replace(
        found[0],
        changes={name: tests for each in found for name, tests in each.changes.items()},
        mean=joined("mean"),
        dispersion=joined("dispersion"),
        doubt=np.max([each.doubt for each in found], axis=0),
    )


def _gathered(values: Sequence[NDArray], parts: Sequence[Block]) -> NDArray:
    """From the blocks' (..., sample) arrays to one for all samples, with the average where blocks overlap."""
    total = np.zeros((*values[0].shape[:-1], len(parts[0].samples)), values[0].dtype)
    for each, part in zip(values, parts, strict=True):
        total[..., part.samples] += each
    return total / np.sum([part.samples for part in parts], axis=0, dtype=total.dtype)


def _places(source: Design, target: Design) -> list[int]:
    """Where each of the target's random effects stands among the source's. The samples' own stands for any it lacks."""
    return [source.effects.index(name) if name in source.effects else 0 for name in target.effects]


def _for_effects(priors: Priors, source: Design, target: Design) -> dict[str, Any]:
    return {name: getattr(priors, name)[_places(source, target)] for name in _OF_EFFECTS}
