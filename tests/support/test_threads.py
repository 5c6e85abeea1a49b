import threading

import pytest

from pyvalid.support.options import public
from pyvalid.support.threads import limited, map_threads, slices, workers


@pytest.mark.parametrize(("size", "width"), [(0, 5), (1, 10**9), (1000, 999), (7, 0)])
def test_slices_cover_every_row_once(size, width):
    assert [row for part in slices(size, width) for row in range(size)[part]] == list(range(size))


def test_results_keep_their_order_and_inner_work_stays_on_its_thread():
    assert list(map_threads(lambda item: (item, workers()), range(100), jobs=3)) == [(item, 1) for item in range(100)]


def test_a_public_functions_jobs_limit_the_threads_beneath_it():
    @public()
    def work(*, jobs=None):
        return workers(), set(map_threads(lambda _: threading.get_ident(), range(50)))

    with limited(5):
        assert work(jobs=1) == (1, {threading.get_ident()})
        assert work()[0] == 5
