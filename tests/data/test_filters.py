import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyvalid import Counts, InputError, filter_counts
from pyvalid.data.filters import filter_as_paper


def test_removals_cascade_and_each_has_its_reason(tmp_path):
    counts = Counts.from_arrays(
        [[1, 2, 0, 0, 0], [0, 0, 3, 1, 0]], spike_counts=[[1, 1, 0, 1, 1], [0, 0, 0, 0, 0]], molecules=[5, 1]
    )
    filtered = filter_counts(counts)
    assert filtered.removed.to_numpy().tolist() == [
        ["cell", "cell_5", "with no gene counts"],
        ["cell", "cell_3", "with no spike-in counts"],
        ["gene", "gene_2", "seen in fewer than 2 cells"],
        ["cell", "cell_4", "with no gene counts"],
    ]
    assert str(filtered.counts) == "1 gene, 2 cells, 2 spike-ins, 1 batch"
    assert filtered.lines()[0] == "Removed 2 cells with no gene counts: 'cell_5', 'cell_4'."
    pd.testing.assert_frame_equal(pd.read_csv(filtered.save(tmp_path / "removed.csv")), filtered.removed)


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, [700, 70, 7]),
        ({"min_detected": 0.1}, [700, 70]),
        ({"min_cells": 71}, [700]),
        ({"min_mean": 0.1}, [700, 70]),
    ],
)
def test_thresholds_are_inclusive(options, kept):
    counts = Counts.from_arrays(np.arange(700) < np.array([[700], [70], [7], [6]]))
    assert filter_counts(counts, **options).counts.matrix.sum(axis=1).tolist() == kept


def test_a_joint_filter_needs_a_gene_in_every_group():
    counts = Counts.from_arrays([[1, 1, 1, 1], [1, 1, 1, 0]], cell_table=pd.DataFrame({"medium": [*"aabb"]}))
    assert filter_counts(counts).counts is counts
    removed = filter_counts(counts, filter_by="medium").removed
    assert removed.to_numpy().tolist() == [["gene", "gene_2", "seen in fewer than 2 cells where medium=b"]]


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(seed=st.integers(0, 2**32), mean=st.floats(0.1, 1.5), filter_by=st.sampled_from([None, "batch"]))
def test_the_result_suits_basics_and_filtering_again_changes_nothing(seed, mean, filter_by):
    rng = np.random.default_rng(seed)
    counts = Counts.from_arrays(
        rng.poisson(mean, (6, 12)),
        spike_counts=rng.poisson(mean, (2, 12)),
        molecules=[1, 2],
        batch=np.arange(12) % 2,
    )
    filtered = filter_counts(counts, filter_by=filter_by)
    kept = filtered.counts
    assert len(kept.genes) + len(kept.cells) + len(filtered.removed) == 18
    assert kept.matrix.sum(axis=0).all()
    assert kept.spike_counts.sum(axis=0).all()
    assert ((kept.matrix > 0).sum(axis=1) >= 2).all()
    assert filter_counts(kept, filter_by=filter_by).counts is kept


def test_the_papers_preprocessing_is_one_pass():
    counts = Counts.from_arrays(
        [[1, 0, 5, 0], [0, 5, 0, 0], [1, 0, 0, 6]], spike_counts=[[3, 2, 0, 1], [0, 0, 5, 0]], molecules=[9, 1]
    )
    kept = filter_as_paper(counts).counts
    assert list(kept.cells) == ["cell_1", "cell_4"]
    assert kept.matrix.toarray().tolist() == [[1, 0], [1, 6]]
    assert kept.spike_counts.tolist() == [[3, 1]]


@pytest.mark.parametrize("options", [{"min_cells": -1}, {"min_detected": 10}, {"min_mean": np.nan}])
def test_impossible_thresholds_are_refused(options):
    with pytest.raises(InputError, match="thresholds"):
        filter_counts(Counts.from_arrays([[1, 1]]), **options)


def test_removed_genes_stay_with_the_counts_in_the_cells_that_were_kept():
    about = pd.DataFrame({"symbol": [*"ABC"]})
    counts = Counts.from_arrays([[0, 7, 0, 0], [5, 6, 0, 7], [1, 1, 0, 0]], gene_table=about)
    kept = filter_counts(filter_counts(counts).counts, min_mean=1).counts
    assert (list(kept.genes), list(kept.filtered_out.genes)) == (["gene_2"], ["gene_3", "gene_1"])
    whole = kept.select(cells=np.array([1, 2])).unfiltered()
    assert whole.matrix.toarray().tolist() == [[6, 7], [1, 0], [7, 0]]
    assert whole.symbols.tolist() == [*"BCA"]
