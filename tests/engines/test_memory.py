"""The estimate is set against measured peaks by the benchmark's part ``memory``."""

import numpy as np
import pytest

import pyvalid
from pyvalid import Counts, InputError, Settings
from pyvalid.engines.memory import peak_memory
from pyvalid.support.memory import limited


def counts_of(mean):
    return Counts.from_arrays(np.random.default_rng(0).poisson(mean, (200, 300)))


def test_deep_counts_need_more_than_sparse_ones_of_the_same_shape():
    sparse, deep = counts_of(0.5), counts_of(5)
    low, high = (
        peak_memory("gibbs", pyvalid.Basics(spikes=False).resolve(each), each, Settings(draws=4))[0]
        for each in (sparse, deep)
    )
    assert high - low > 30 * (deep.matrix.nnz - sparse.matrix.nnz)


@pytest.mark.parametrize("engine", ["gibbs", "nuts", "vi"])
def test_draws_that_would_not_fit_are_refused_before_any_sampling(engine, monkeypatch):
    monkeypatch.delattr("pyvalid.engines.chains.Runner.__enter__")
    with limited(2e9, "this test"), pytest.raises(InputError, match="200 genes in 300 cells.*store fewer `draws`"):
        pyvalid.fit(counts_of(5), engine=engine, draws=10**5, progress=False)


@pytest.mark.parametrize("name", ["chains", "restarts"])
def test_a_million_runs_are_refused_before_the_counts_are_read(name):
    with pytest.raises(InputError, match=f"`{name}` is 1,000,000, which is past the limit"):
        pyvalid.fit("no such file.h5ad", engine="vi", **{name: 10**6})
