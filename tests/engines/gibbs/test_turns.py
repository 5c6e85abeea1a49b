import jax.numpy as jnp
import numpy as np
import pytest

from pyvalid.engines.gibbs.turns import decide_in_turn


@pytest.mark.parametrize("precision", [1e3, 1e6])
def test_deciding_all_at_once_equals_deciding_one_by_one(precision):
    rng = np.random.default_rng(0)
    moves = np.stack([rng.normal(size=300), rng.normal(0, 0.003, 300)], axis=1)
    moves[5], moves[9, 0] = (np.nan, np.inf), -np.inf
    total, expected = 1.0, []
    for margin, change in moves:
        expected.append(margin - precision * np.log(total + change) ** 2 > -precision * np.log(total) ** 2)
        total += change if expected[-1] else 0
    last, accept = decide_in_turn(lambda total: -precision * jnp.log(total) ** 2, jnp.ones(()), moves)
    assert np.array_equal(accept, expected)
    assert not np.array_equal(accept, moves[:, 0] > 0)
    np.testing.assert_allclose(last, total, rtol=1e-12)
