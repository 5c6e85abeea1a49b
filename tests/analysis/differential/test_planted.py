import numpy as np
import pytest
from scipy import stats

import pyvalid
from pyvalid import InputError
from pyvalid.analysis.differential.planted import Changes
from pyvalid.models.basics.trend import design_matrix


def test_the_counts_change_as_the_table_says():
    groups = pyvalid.simulate_groups(genes=40, cells=4000, changed=0.25, folds=[3], regression=False)
    assert (groups.changes != 1).sum().tolist() == [10, 10]
    assert (groups.changes != 1).sum(axis=1).max() == 1
    treated = (groups.counts.cell_table["condition"] == "treated").to_numpy()
    mean, delta = groups.model.predict(groups.truth, groups.counts)
    mean = mean * np.where(treated, groups.changes[["mean_fold"]], 1)
    delta = delta * np.where(treated, groups.changes[["dispersion_fold"]], 1)
    counts, nb = groups.counts.matrix.toarray(), stats.nbinom(1 / delta, 1 / (1 + delta * mean))
    uniform = nb.cdf(counts) - np.random.default_rng(0).random(counts.shape) * nb.pmf(counts)
    assert stats.kstest(uniform, "uniform", axis=1).pvalue.min() > 1e-3 / 40  # 0.1% false alarms


def test_donors_have_one_condition_each_and_differ():
    counts = pyvalid.simulate_groups(genes=60, cells=2400, spikes=0, changed=0, subjects=6).counts
    assert (counts.cell_table.groupby("donor")["condition"].nunique() == 1).all()
    assert counts.cell_table["condition"].value_counts().tolist() == [1200, 1200]
    means = np.log([counts.matrix[:, donor::6].mean(axis=1) for donor in range(6)])
    assert np.median((means - means.mean(axis=1, keepdims=True)).std(axis=0, ddof=1)) == pytest.approx(0.2, abs=0.04)


def test_a_change_of_mean_keeps_epsilon(small):
    changed, planted = Changes(0.5).plant(small.model, small.truth, np.random.default_rng(0))
    priors, mu = small.model.priors, small.truth["mu"]
    inside = (changed["mu"] >= mu.min()) & (changed["mu"] <= mu.max())
    trend = changed["beta"] @ design_matrix(np.log(changed["mu"]), priors.locations, priors.width)
    np.testing.assert_allclose((np.log(changed["delta"]) - trend)[inside], changed["epsilon"][inside])
    np.testing.assert_allclose(np.exp(changed["epsilon"] - small.truth["epsilon"]), planted["dispersion_fold"])


@pytest.mark.parametrize("options", [{"changed": 10}, {"folds": [0.5]}, {"folds": []}, {"subjects": 1}])
def test_bad_changes_are_refused(options):
    with pytest.raises(InputError, match=r"`changed`|`folds`|`subjects`"):
        pyvalid.simulate_groups(**options)
