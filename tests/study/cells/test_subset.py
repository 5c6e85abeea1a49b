import numpy as np

from pyvalid.study.cells.subset import choose_cells


def test_the_largest_samples_give_up_cells_first():
    sample = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [5000, 30, 700]))
    chosen = choose_cells(sample, 1030)
    assert np.bincount(sample[chosen]).tolist() == [500, 30, 500]
    assert len(set(chosen)) == 1030
    assert (np.diff(sample[chosen]) >= 0).all()
    assert len(choose_cells(sample, 10_000)) == len(sample)
