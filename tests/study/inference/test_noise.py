import anndata
import numpy as np
import pytest
from scipy import sparse, stats

import pyvalid
from pyvalid.study.design.matrix import Design
from pyvalid.study.inference.noise import noise_posterior, overall_change

SHIFTS, ENDS = np.array([0.1, -1.3, 1.4, -0.1, 0.5, -1.0, 1.9, 0.1]), np.array([0.025, 0.975])


def interval(design, shifts, error, depth=0.0):
    posterior = noise_posterior(design, shifts, np.full(len(shifts), error), depth)
    return overall_change(posterior, design.changes["y"].weights, ENDS)


@pytest.mark.parametrize(("subjects", "test"), [("abcdefgh", stats.ttest_ind), ("abcdabcd", stats.ttest_rel)])
def test_with_exact_shifts_it_is_nearly_a_t_test(subjects, test):
    found = interval(Design.of([*subjects], [*"xxxxyyyy"]), SHIFTS, 1e-3)
    expected = np.array(test(SHIFTS[4:], SHIFTS[:4]).confidence_interval())
    assert found == pytest.approx(expected, abs=0.06 * np.ptp(expected))


def test_with_one_sample_a_side_only_the_errors_count():
    found = interval(Design.of([*"ab"], [*"xy"]), SHIFTS[:2], 0.1)
    assert found == pytest.approx(stats.norm.ppf(ENDS, SHIFTS[1] - SHIFTS[0], 0.02**0.5), abs=0.005)


def test_a_change_that_comes_with_one_in_depth_is_in_doubt():
    design, in_y = Design.of([*"abcdef"], [*"xxxyyy"]), np.repeat([0, 1], 3)
    shifts = 0.24 * in_y + np.array([0.01, -0.01, 0, 0, 0.02, -0.02])
    assert interval(design, shifts, 0.01)[0] > 0.15 and interval(design, shifts, 0.01, in_y * np.log(0.2))[0] < 0


def test_real_cells_are_no_noisier_for_being_sequenced_less(shared_data):
    data, rng = anndata.read_h5ad(shared_data / "kang_ctrl_8donors.h5ad"), np.random.default_rng(0)
    data = data[(data.obs["cell_type"] == "CD4 T cells") & data.obs["donor"].isin(["1015", "1244", "1488"])].copy()
    data.obs["thinned"] = thinned = rng.random(len(data)) < 0.5
    data.X = sparse.csr_matrix(rng.binomial(data.X.toarray().astype(int), np.where(thinned, 0.25, 1)[:, None]))
    result = pyvalid.compare(data, condition="thinned", subject="donor", relabellings=0, progress=False, jobs=1)
    assert result.noise["call"].tolist() == ["no call"]
