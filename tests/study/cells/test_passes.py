import numpy as np
import pytest
from scipy import sparse

from pyvalid.study.cells import passes, strays
from pyvalid.study.cells.passes import tally_counts, tally_groups
from pyvalid.study.model.likelihood import dispersion_table
from pyvalid.support.errors import InputError
from tests.subjects import study

SAMPLE = np.repeat(np.arange(6), 100)


@pytest.fixture(scope="module")
def counts():
    return study(depth=[1, 1, 3, 1, 10, 1])


def same(first, second):
    for name in ("totals", "node_sizes", "node_cells", "node_counts"):
        np.testing.assert_allclose(getattr(first.tally, name), getattr(second.tally, name), atol=1e-8)
    assert (first.tally.histogram != second.tally.histogram).nnz == 0
    assert first.set_aside.drop(columns="cell").equals(second.set_aside.drop(columns="cell"))


def test_chunks_and_other_groups_change_nothing(counts):
    order = np.random.default_rng(0).permutation(600)
    cells, sample = sparse.csr_array(counts.matrix.T)[order], SAMPLE[order]
    groups = [np.where(sample < 4, sample, -1), np.where(sample >= 4, sample - 4, -1)]
    found = tally_groups(lambda: (cells[start : start + 70] for start in range(0, 600, 70)), 120, groups)
    for tallied, group in zip(found, groups, strict=True):
        same(tallied, tally_counts(sparse.csr_array(cells[group >= 0].T), group[group >= 0]))
        assert (group[tallied.set_aside["cell"]] >= 0).all()


def test_a_tally_is_that_of_the_counts_with_the_reported_caps(counts):
    dense = counts.matrix.toarray()
    dense[3, 17], dense[8, 450] = 900, 5000
    tallied = tally_counts(sparse.csr_array(dense), SAMPLE)
    gene, cell, count, cap = tallied.set_aside.to_numpy().T
    assert {(3, 17), (8, 450)} <= set(zip(gene, cell, strict=True))
    assert (dense[gene, cell] == count).all() and (cap < count).all()
    assert np.bincount(gene).max() <= strays.most_strays(600)
    dense[gene, cell] = cap
    assert dense[3, 17] <= 2 * np.delete(dense[3], 17).max()
    plain = tally_counts(sparse.csr_array(dense), SAMPLE, size_factors=tallied.tally.size_factors, most_strays=0).tally
    np.testing.assert_allclose(tallied.tally.node_counts, plain.node_counts, atol=1e-6)
    assert (tallied.tally.histogram != plain.histogram).nnz == 0
    assert (plain.detected == (dense > 0).reshape(120, 6, 100).sum(axis=2)).all()


def test_a_lone_stray_may_be_debris_but_not_a_rare_state_or_most_of_a_samples_counts():
    dense, sample = study(1, cells=400).matrix.toarray(), np.repeat(np.arange(6), 400)
    dense[0, 7] = dense[1, :1200:100] = 50 * dense[:2].max()
    dense[2, :400], dense[2, 7] = 0, 50 * dense[2].max()
    tally = tally_counts(sparse.csr_array(dense), sample).tally
    assert tally.censored[[0, 1, 2], [7, 0, 7]].all()
    assert tally.debris[:3, 0].tolist() == [True, False, False]


def test_a_marker_of_two_percent_and_well_fitted_genes_are_nearly_left_alone():
    rng, counts = np.random.default_rng(1), study(1, cells=400)
    dense = counts.matrix.toarray()
    dense[0] = rng.poisson(np.where(rng.random(2400) < 0.02, 20, 0.1) * counts.cell_table["size"])
    aside = tally_counts(sparse.csr_array(dense), np.repeat(np.arange(6), 400)).set_aside
    assert aside.query("gene == 0").eval("count - cap").sum() < 0.05 * dense[0].sum()
    assert len(aside) < 0.0015 * dense.size


def test_size_factors_follow_depth_and_not_one_large_variable_gene(counts):
    truth, dense, rng = counts.cell_table["size"].to_numpy(), counts.matrix.toarray(), np.random.default_rng(2)
    dense[0] = rng.poisson(truth * rng.gamma(0.5, 2 * np.where(SAMPLE < 3, 100, 2000)))
    error = np.log(tally_counts(sparse.csr_array(dense), SAMPLE).tally.size_factors / truth)
    assert np.ptp(error.reshape(6, 100).mean(axis=1)) < 0.1
    assert error.std() < 0.12 < 0.5 < np.log(dense.sum(axis=0) / truth).std()


def test_given_size_factors_are_kept_unless_rescaled(counts):
    given = counts.cell_table["size"].to_numpy() * np.where(SAMPLE == 0, 4, 1)
    assert (tally_counts(counts.matrix, SAMPLE, size_factors=given).tally.size_factors == given).all()
    ratio = tally_counts(counts.matrix, SAMPLE, size_factors=given, rescale=True).tally.size_factors / given
    assert ratio[0] / ratio[-1] == pytest.approx(1 / 4, rel=0.1)


def test_a_count_past_the_limit_is_refused():
    with pytest.raises(InputError, match="count of 3,000,000,000"):
        tally_counts(sparse.csr_array([[3 * 10**9, 1]]), np.zeros(2, int))


def test_a_cell_that_is_huge_in_a_few_genes_keeps_its_size(counts):
    dense = counts.matrix.toarray()
    before = tally_counts(sparse.csr_array(dense), SAMPLE).tally.size_factors
    dense[np.argsort(-dense.sum(axis=1))[:5], 7] *= 300
    after = tally_counts(sparse.csr_array(dense), SAMPLE).tally.size_factors
    assert after[7] / before[7] < 2 < 20 < dense[:, 7].sum() / counts.matrix[:, [7]].sum()


def test_sums_in_single_precision_give_the_same_likelihood_of_bursts(monkeypatch):
    rng, sample = np.random.default_rng(0), np.repeat(np.arange(6), 10)
    bursts = sparse.csr_array(rng.integers(200_000, 1_000_000, (20, 60)) * (np.arange(60) % 10 == 0))
    options = {"size_factors": rng.uniform(0.5, 2, 60), "most_strays": 0}
    double = tally_counts(bursts, sample, **options).tally
    monkeypatch.setattr(passes, "_MANY_SITES", 0)
    single = tally_counts(bursts, sample, **options).tally
    assert single.node_counts.dtype == np.float32
    tables = [dispersion_table(each.select())[..., -12:] for each in (single, double)]
    np.testing.assert_allclose(*tables, atol=1e-3)
