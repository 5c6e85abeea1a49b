import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import pyvalid
from pyvalid.replicates.runner import Placement, replicate
from pyvalid.support import threads
from pyvalid.support.checkpoint import discard
from pyvalid.support.errors import EngineError, InputError
from tests.conjugate import GammaPoisson, design, exact

ROOT = Path(__file__).parents[2]


def noise(index, rng):
    return {"value": rng.random(3), "process": os.getpid()}


def run(task=noise, count=6, seed=0, identity=None, **placement):
    where = Placement(**{"jobs": 1, "progress": False} | placement)
    return replicate(task, count, seed=seed, identity=identity or {}, label="test", placement=where)


def ranks(engine=exact, **placement):
    options = {"sims": 40, "rank_draws": 10, "model": GammaPoisson(), "like": design(), "progress": False}
    result = pyvalid.sbc(engine=engine, **options, **placement)
    return np.hstack([each.values for each in result.ranks.values()])


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_results_depend_on_the_seed_alone():
    here, elsewhere = run(), run(lambda index, rng: noise(index, rng), jobs=2)
    assert os.getpid() not in elsewhere.stack("process")
    np.testing.assert_array_equal(here.stack("value"), elsewhere.stack("value"))
    assert len(np.unique([here.stack("value"), run(seed=1).stack("value")])) == 36


def test_a_worker_that_dies_is_an_engine_error():
    with pytest.raises(EngineError, match="worker process died"):
        run(lambda index, rng: os._exit(1), jobs=2)


def test_a_task_that_cannot_travel_says_what_to_do():
    lock = threading.Lock()
    with pytest.raises(InputError, match="jobs=1"):
        run(lambda index, rng: {"locked": lock.locked()}, jobs=2)


def test_resuming_runs_only_what_is_missing_damaged_or_failed(tmp_path):
    def flaky(index, rng):
        return noise(index, rng) | {"ratio": 1 / (index - 1)}

    def counted(index, rng):
        called.append(index)
        return noise(index, rng)

    first, called = run(flaky, 4, checkpoint=tmp_path), []
    assert str(first) == "1 of 4 fits failed. The first: ZeroDivisionError: division by zero"
    (tmp_path / "replicate-2.npz").write_bytes((tmp_path / "replicate-2.npz").read_bytes()[:100])
    np.testing.assert_array_equal(run(counted, checkpoint=tmp_path).stack("value"), run().stack("value"))
    assert called == [1, 2, 4, 5]


def test_other_settings_are_refused_by_name_and_nothing_is_lost(tmp_path):
    run(identity={"priors": {"a": 1}}, checkpoint=tmp_path)
    with pytest.raises(InputError, match=r"priors\.a was 1 and is now 2"):
        run(identity={"priors": {"a": 2}}, checkpoint=tmp_path)
    with pytest.raises(InputError, match="seed was 0 and is now 1"):
        run(identity={"priors": {"a": 1}}, seed=1, checkpoint=tmp_path)
    assert len(list(tmp_path.glob("*.npz"))) == 6


ENGINE = """from tests.conjugate import exact
def width(): return {}
def engine(*arguments): return exact(*arguments, width=width())
"""


def test_replicates_are_not_reused_once_an_engines_helper_is_edited(tmp_path):
    def calibrate(width):
        exec(ENGINE.format(width), names := {})
        return ranks(names["engine"], jobs=1, checkpoint=tmp_path)

    np.testing.assert_array_equal(calibrate(1.0), calibrate(1.0))
    with pytest.raises(InputError, match="engine_code has changed"):
        calibrate(0.5)


def test_a_replicate_keeps_to_one_thread():
    with threads.limited(4):
        assert run(lambda index, rng: {"threads": threads.workers()}).stack("threads").tolist() == [1] * 6


def test_a_run_in_which_every_fit_fails_leaves_nothing_in_the_way(tmp_path):
    with pytest.raises(EngineError, match="6 of 6 fits failed"):
        run(lambda index, rng: 1 / 0, checkpoint=tmp_path / "saved")
    assert not any(tmp_path.iterdir())


def test_discarding_leaves_other_files(tmp_path):
    run(checkpoint=tmp_path / "a" / "b")
    (tmp_path / "notes.txt").write_text("mine")
    discard(tmp_path)
    assert [file.name for file in tmp_path.rglob("*")] == ["notes.txt"]


def test_an_interrupt_says_how_to_resume(tmp_path):
    def interrupted(index, rng):
        if index == 2:
            raise KeyboardInterrupt
        return noise(index, rng)

    with pytest.raises(KeyboardInterrupt, match="same command to resume"):
        run(interrupted, checkpoint=tmp_path)
    assert len(list(tmp_path.glob("*.npz"))) == 2


def stalls_on_request(model, counts, settings):
    if os.environ.get("STALL") and len(list(Path(os.environ["STALL"]).glob("*.npz"))) >= 5:
        time.sleep(600)
    time.sleep(0.02)
    return exact(model, counts, settings)


def test_a_killed_run_leaves_no_worker_and_resumes_to_the_same_ranks(tmp_path):
    saved, script = tmp_path / "saved", tmp_path / "no_main_guard.py"
    script.write_text(
        f"from tests.replicates.test_runner import *\nranks(stalls_on_request, jobs=2, checkpoint={str(saved)!r})"
    )
    environment = os.environ | {"PYTHONPATH": str(ROOT), "STALL": str(saved)}
    with subprocess.Popen([sys.executable, script], env=environment, stderr=subprocess.DEVNULL) as parent:
        try:
            wait_until(lambda: len(list(saved.glob("*.npz"))) >= 5)
            workers = psutil.Process(parent.pid).children(recursive=True)
        finally:
            parent.kill()
    assert len(workers) >= 2
    assert len(list(saved.glob("*.npz"))) < 40
    wait_until(lambda: all(map(has_ended, workers)))
    np.testing.assert_array_equal(ranks(stalls_on_request, jobs=1, checkpoint=saved), ranks(jobs=1))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
