import jax.numpy as jnp
import numpy as np
import pytest

from pyvalid.engines.gibbs.turns import all_at_once, one_by_one


@pytest.mark.parametrize("precision", [1e3, 1e6])
def test_deciding_all_at_once_equals_deciding_one_by_one(precision):
    rng = np.random.default_rng(0)
    moves = np.stack([rng.normal(size=300), rng.normal(0, 0.003, 300)], axis=1)
    moves[5], moves[9, 0] = (np.nan, np.inf), -np.inf
    (first, these), (second, those) = (
        decide(lambda total: -precision * jnp.log(total) ** 2, jnp.ones(()), moves)
        for decide in (one_by_one, all_at_once)
    )
    assert np.array_equal(these, those)
    assert not np.array_equal(these, moves[:, 0] > 0)
    np.testing.assert_allclose([first, second], 1 + moves[np.asarray(these), 1].sum(), rtol=1e-12)
