import numpy as np
import pytest

from pyvalid import Counts, InputError
from pyvalid.data.prepare import prepare_counts
from pyvalid.data.quality import spike_lines


def prepare(source, **options):
    lines = []
    return prepare_counts(source, tell=lines.append, **options), lines


def test_it_tells_what_was_read_removed_and_kept(annotated):
    annotated.X[:, 1] = 0
    annotated.X[3, 0] = 4
    assert prepare(annotated, batch="batch")[1] == [
        "Read 3 genes, 4 cells, 2 spike-ins, 2 batches.",
        "Removed 1 gene seen in fewer than 2 cells: 'ERCC1'.",
        "Kept 2 genes, 4 cells, 2 spike-ins, 2 batches.",
        "Spike-ins: 2 of 2 detected, median 8 counts a cell, capture 7.56%.",
        "Warning: The spike-ins have too few counts to measure a cell's capture well. Consider `no_spikes=True`.",
    ]
    assert len(prepare(annotated, no_filter=True)[0].genes) == 3


def test_groups_fitted_apart_keep_the_same_genes():
    counts = Counts.from_arrays([[1, 1, 1, 1], [1, 1, 1, 0], [0, 1, 1, 1]], batch=[*"aabb"])
    for group, cells in ("a", ["cell_1", "cell_2"]), ("b", ["cell_3", "cell_4"]):
        assert len(prepare(counts, where={"batch": group})[0].genes) == 2
        joint, _ = prepare(counts, where={"batch": group}, filter_by="batch")
        assert (list(joint.genes), list(joint.cells)) == (["gene_1"], cells)


def test_one_gene_in_two_cells_is_enough():
    counts = Counts.from_arrays([[1, 2]])
    assert prepare(counts)[0] is counts


@pytest.mark.parametrize(
    ("counts", "options", "cause"),
    [
        (Counts.from_arrays([[1], [2]]), {}, "has 2 genes and 1 cell"),
        (Counts.from_arrays([[0, 0]]), {"no_filter": True}, "zero in every cell"),
        (Counts.from_arrays([[1, 0], [0, 1]]), {}, "Removed 2 genes .* `no_filter=True`"),
        (Counts.from_arrays([[1, 1]], molecules=[3]), {}, "No spike-in has a count"),
        (Counts.from_arrays([[1, 1]]), {"bach": "x"}, "no option called 'bach'"),
        (Counts.from_arrays([[1, 1]]), {"where": "a=b"}, "maps columns to values"),
        (Counts.from_arrays([[1, 1]]), {"no_filter": True, "min_cells": 3}, "cannot go with `min_cells`"),
    ],
)
def test_refusals(counts, options, cause):
    with pytest.raises(InputError, match=cause):
        prepare(counts, **options)


def test_spike_in_quality():
    spikes = np.outer([1, 10, 100, 0], [1, 2, 6])
    assert spike_lines(Counts.from_arrays([[1, 1, 1]], spike_counts=spikes, molecules=[10, 100, 1000, 1110])) == [
        "Spike-ins: 3 of 4 detected, median 222 counts a cell, capture 10%, "
        "correlation with molecules 1.00 (log scale)."
    ]


@pytest.mark.parametrize(
    ("changed", "doubt"),
    [
        ({"molecules": [1000, 100, 10]}, "follow their molecules poorly"),
        ({"molecules": [0.1, 1, 10]}, "more spike-in counts than molecules"),
        ({"batch": ["a"] * 19 + ["b"]}, "batch of one cell"),
        ({"matrix": [[1000] * 20]}, "nearly the same total"),
        ({"matrix": [[1] + [100] * 19]}, "1 cell with under a tenth"),
    ],
)
def test_each_doubt_is_raised_only_when_it_applies(changed, doubt):
    sound = {"matrix": [range(20, 40)], "spike_counts": np.outer([1, 10, 100], [1] * 20), "molecules": [10, 100, 1000]}
    assert len(prepare(Counts.from_arrays(**sound))[1]) == 2
    assert doubt in prepare(Counts.from_arrays(**sound | changed))[1][2]


@pytest.mark.parametrize("several", ["a,b", ["a", "b"]])
def test_a_joint_filter_of_several_chosen_groups_ignores_the_others(several):
    counts = Counts.from_arrays([[1, 1, 1, 1, 1, 1], [1, 1, 1, 1, 0, 0]], batch=[*"aabbcc"])
    assert prepare(counts, where={"batch": several}, filter_by="batch")[0].matrix.shape == (2, 4)
