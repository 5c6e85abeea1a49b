import threading
from concurrent.futures import CancelledError

import pytest

import pyvalid
from pyvalid.engines.background import background


def test_work_runs_on_another_thread_and_its_error_waits_for_whoever_asks():
    with background() as start:
        failing, thread = start(lambda: 1 / 0), start(threading.current_thread)
        assert thread() is not threading.current_thread()
        with pytest.raises(ZeroDivisionError):
            failing()


def test_an_interruption_stops_a_fit_in_the_background_and_drops_the_rest():
    begun = threading.Event()

    def endless():
        begun.set()
        return pyvalid.fit(pyvalid.simulate(genes=8, cells=8), warmup=10**8, progress=False)

    with pytest.raises(KeyboardInterrupt), background() as start:
        results = start(endless), start(lambda: 1)
        begun.wait()
        raise KeyboardInterrupt
    for result in results:
        with pytest.raises(CancelledError):
            result()
