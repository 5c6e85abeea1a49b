"""Calls of variability that a pooled column explains.

If a sample's cells come from lanes or regions in which a gene has different means, with a squared coefficient of
variation B between them, then

    1 + delta = (1 + delta within them) (1 + B).

With T the gene's total and E the sum of the size factors k, in the sample and in each of its L labels, B is about

    sum_l (T_l^2 / E_l) E / T^2  -  1  -  (L - 1) (1 / T + delta sum_j k_j^2 / E^2),

whose last term is what chance alone would give.
"""

import numpy as np
from numpy.typing import NDArray

from pyvalid.analysis.calls import FOLD
from pyvalid.study.design.matrix import Change
from pyvalid.study.design.names import of_cell_states
from pyvalid.study.group import GroupFit

_LEAST_LEFT = 0.05


def explained_changes(group: GroupFit, change: Change, estimate: NDArray, prob: NDArray) -> NDArray[np.object_]:
    """For each fitted gene, the reason to withhold its change in variability, or ''.

    That is if a column brings over half of the ``estimate``. A residual change also counts the change in mean, which
    the column distorts too, so it is enough that it brings over half of the change in log delta itself.
    """
    reasons, genes = np.full(len(estimate), "", object), np.flatnonzero(prob > 0.5)
    for name in group.pooled if len(genes) else ():
        log_delta, way = group.log_delta_at(change.rows)[genes], np.sign(estimate[genes])
        brought = way * (_brought(group, name, genes, change.samples, np.exp(log_delta)) @ change.signs)
        enough = np.minimum(np.abs(estimate[genes]) / 2, np.maximum(way * (log_delta @ change.signs) / 2, np.log(FOLD)))
        reasons[genes[(brought > enough) & (reasons[genes] == "")]] = _reason(name)
    return reasons


def explained_variability(group: GroupFit, threshold: float) -> NDArray[np.object_]:
    """The same for an epsilon above the threshold, which the column more than doubles and would else be below it.

    Genes that differ between cell types are what a list of variable genes is wanted for, so types explain none away.
    """
    epsilon, everyone = group.estimates.epsilon.centre, np.ones((1, len(group.design.subjects)), bool)
    reasons, genes = np.full(len(epsilon), "", object), np.flatnonzero(epsilon > threshold)
    for name in (name for name in group.pooled if len(genes) and not of_cell_states(name)):
        delta = np.exp(group.estimates.trend + epsilon)[genes, None]
        brought = _brought(group, name, genes, everyone, delta)[:, 0]
        reasons[genes[(brought > np.maximum(np.log(2), epsilon[genes] - threshold)) & (reasons[genes] == "")]] = (
            _reason(name)
        )
    return reasons


def _reason(name: str) -> str:
    return f"the mean differs with {name}, which is pooled within samples"


def _brought(group: GroupFit, name: str, genes: NDArray, kinds: NDArray, delta: NDArray) -> NDArray[np.float64]:
    """(gene, kind of sample): by how much the column raises log ``delta``."""
    subset, label, found = group.subset, group.pooled[name], []
    assert subset is not None
    for block in subset.blocks(genes):
        counts, sizes = (each.astype(float) for each in subset.dense(block))
        total, exposure = np.maximum(subset.total(counts), 1), subset.total(sizes)
        squares, labels = np.zeros(total.shape), np.zeros(len(subset.sizes))
        for own in (label == each for each in range(label.max() + 1)):
            squares += subset.total(counts * own) ** 2 / np.maximum(subset.total(sizes * own), 1e-12)
            labels += subset.total(own.astype(int)) > 0
        chance = 1 / total + group.tally.rough_delta[block, None] * subset.total(sizes**2) / exposure**2
        between = squares * exposure / total**2 - 1 - (labels - 1) * chance
        weights = subset.total(counts) ** 0.5  # Samples count nearly alike, but one with few molecules shows little.
        found.append((between * weights) @ kinds.T / np.maximum(weights @ kinds.T, 1))
    within = (1 + delta) / (1 + np.maximum(np.vstack(found), 0)) - 1
    return -np.log(np.maximum(within / delta, _LEAST_LEFT))
