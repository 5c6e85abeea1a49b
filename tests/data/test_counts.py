import numpy as np
import pandas as pd
import pytest

from pyvalid import Counts

MATRIX = np.array([[1, 0, 200], [3, 4, 0]])


@pytest.mark.parametrize(
    "given", [MATRIX.astype(np.float16), MATRIX.astype(">i4"), pd.DataFrame(MATRIX, dtype="Int64")]
)
def test_dense_counts_of_a_type_that_scipy_cannot_store(given):
    assert np.array_equal(Counts.from_arrays(given).matrix.toarray(), MATRIX)
