import numpy as np
import pytest

import bridge

pytestmark = pytest.mark.rpy2


@pytest.mark.parametrize("shape", [(3,), (2, 3), (2, 3, 4), (0, 3)])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64, np.uint8])
def test_arrays_come_back_unchanged(shape, dtype):
    array = np.arange(np.prod(shape)).reshape(shape).astype(dtype)
    np.testing.assert_array_equal(bridge.call("identity", x=array), array.astype(float), strict=True)


def test_rows_stay_rows():
    assert bridge.call("rowSums", x=[[1, 2, 3], [10, 20, 30]]).tolist() == [6, 60]


def test_missing_values_are_nan_and_none():
    found = bridge.call("function() list(a = c(1L, NA), b = c(NA, TRUE), c = c(NA, Inf), d = c('x', NA), e = NULL)")
    np.testing.assert_array_equal([found["a"], found["b"], found["c"]], [[1, np.nan], [np.nan, 1], [np.nan, np.inf]])
    assert (found["d"], found["e"]) == (["x", None], None)


def test_text_is_never_parsed():
    names = ['"); stop("parsed', "`tick`", "it's", "two words", "Größe", "基因", "back\\slash", "NA", ""]
    assert bridge.call("identity", x={"names": names})["names"] == names
    assert bridge.call("nchar", x=names).tolist() == [len(name) for name in names]


def test_an_object_that_cannot_cross_is_named():
    with pytest.raises(bridge.RError, match="R returned a function"):
        bridge.call("function() sum")
