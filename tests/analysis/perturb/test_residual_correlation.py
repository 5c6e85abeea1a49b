import numpy as np
import pandas as pd
from scipy import stats

from pyvalid.analysis.perturb.residual_correlation import FALSE_ALARM, ResidualCorrelation
from pyvalid.models import negative_binomial


def residuals(seed, shared=0.0):
    """Sparse counts in cells of very different depth. The first two genes may share a hidden factor."""
    rng = np.random.default_rng(seed)
    mean, dispersion = np.outer(np.geomspace(20, 0.05, 20), rng.lognormal(0, 1, 300)), np.full((20, 1), 0.5)
    hidden = np.exp(np.outer(np.arange(20) < 2, rng.normal(0, shared, 300)))
    counts = negative_binomial.draw(mean * hidden, dispersion, rng)
    return ResidualCorrelation.of(pd.Index(range(20)), counts, mean, dispersion)


def test_independent_genes_raise_alarms_at_the_stated_rate():
    alarms = sum(residuals(seed).dependent > 0 for seed in range(200))
    assert alarms <= stats.binom.isf(1e-3, 200, FALSE_ALARM)  # false alarms: 0.1%


def test_a_hidden_factor_is_found():
    found = residuals(0, shared=0.8)
    assert found.dependent >= 1
    assert found.pairs.loc[0, ["first", "second"]].tolist() == [0, 1]
