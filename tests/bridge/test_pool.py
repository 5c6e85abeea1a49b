import os
import signal
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import psutil
import pytest

import bridge

pytestmark = pytest.mark.rpy2

# The limit is for a failed test, which would leave R spinning.
BUSY = "function() { setTimeLimit(elapsed = 180); cat('pid', Sys.getpid(), '\\n'); repeat {} }"


def worker_id():
    return int(bridge.call("Sys.getpid")[0])


def start_python(code, **options):
    return subprocess.Popen([sys.executable, "-u", "-c", f"import bridge\n{code}"], text=True, **options)


def start_busy_parent():
    # An rpy2 that was installed without being compiled says so first.
    echo = "lambda _, line: line.startswith('pid') and os.write(1, f'{line}\\n'.encode())"
    code = f"bridge.call_each({BUSY!r}, [{{}}, {{}}], workers=2, on_line={echo})"
    # A test runner in the background passes on an ignored SIGINT.
    code = f"import os, signal\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n{code}"
    parent = start_python(code, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    return parent, [psutil.Process(int(parent.stdout.readline().split()[1])) for _ in range(2)]


def ended(process):
    try:
        process.wait(timeout=30)
    except psutil.TimeoutExpired:
        return process.status() == psutil.STATUS_ZOMBIE  # some containers have no process that reaps orphans
    return True


def test_importing_starts_no_r():
    code = """import sys, psutil, pyvalid.engines.r.stock, pyvalid.engines.convert.run
sys.exit('rpy2' in sys.modules or bool(psutil.Process().children()))"""
    assert start_python(code).wait() == 0


def test_a_worker_is_reused_even_after_an_error():
    before = worker_id()
    with pytest.raises(bridge.RError, match="R stopped with an error: no good"):
        bridge.call("function() stop('no good')")
    assert worker_id() == before != os.getpid()


def test_r_never_waits_for_an_answer():
    with pytest.raises(bridge.RError, match="non-interactively"):
        bridge.call("function() { setTimeLimit(elapsed = 10, transient = TRUE); utils::menu('yes') }")


def test_a_worker_starts_with_rs_own_libraries_on_its_path():
    """The loader reads the variable once, so what rpy2 sets later does not count."""
    at_start = psutil.Process(worker_id()).environ()["LD_LIBRARY_PATH"]
    assert at_start.split(os.pathsep)[0] == bridge.call("R.home", component="lib")[0]


def test_calls_run_side_by_side_and_keep_their_order(tmp_path):
    meet = """function(mine, other) {
        file.create(mine)
        for (try in 1:600) if (file.exists(other)) return(mine) else Sys.sleep(0.05)
    }"""
    a, b = str(tmp_path / "a"), str(tmp_path / "b")
    assert bridge.call_each(meet, [{"mine": a, "other": b}, {"mine": b, "other": a}], workers=2) == [[a], [b]]


def test_a_flood_of_output_is_drained_before_the_call_returns():
    lines = []
    flood = "function() for (i in 1:20000) cat('a line of debugging output', i, '\\n')"
    bridge.call_each(flood, [{}], on_line=lambda _, line: lines.append(line))
    assert len(lines) == 20_000


@pytest.mark.parametrize(
    ("ending", "message"), [("tools::pskill(Sys.getpid(), 11)", "R process"), ("quit(status = 7)", "status 7")]
)
def test_a_crash_gives_the_last_output_and_a_working_next_call(ending, message):
    with pytest.raises(bridge.RCrash, match=message) as crash:
        bridge.call(f"function() {{ message('last words'); {ending}; Sys.sleep(30) }}")
    assert "last words" in str(crash.value)
    assert bridge.call("sum", x=[1, 2]) == 3


def test_a_worker_that_died_while_idle_is_replaced():
    worker = psutil.Process(worker_id())
    worker.kill()
    os.waitid(os.P_PID, worker.pid, os.WEXITED | os.WNOWAIT)
    assert worker_id() != worker.pid


def test_one_failure_stops_the_other_calls():
    with pytest.raises(bridge.RError, match="failed"):
        bridge.call_each("function(x) if (x) stop('failed') else repeat {}", [{"x": False}, {"x": True}], workers=2)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_its_parent(how):
    parent, workers = start_busy_parent()
    scratch = [worker.environ()["TMPDIR"] for worker in workers]
    parent.send_signal(how)
    _, errors = parent.communicate(timeout=60)
    assert all(ended(worker) for worker in workers)
    assert not any(os.path.exists(folder) for folder in scratch)  # noqa: PTH110
    assert how == signal.SIGKILL or "  pid" in errors.partition("R was stopped. Its last output:\n")[2]


def test_a_replicate_process_keeps_its_own_warm_worker():
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        first, second = (pool.submit(bridge.call, "Sys.getpid").result() for _ in range(2))
        theirs = psutil.Process(int(first[0]))
    assert first == second != worker_id()
    assert ended(theirs)


def test_a_forked_child_does_not_share_its_parents_worker():
    code = """import os, sys
ours = bridge.call('Sys.getpid')
if not (child := os.fork()):
    sys.exit(int(bridge.call('Sys.getpid')[0] == ours[0]))
sys.exit(int(os.waitpid(child, 0)[1] != 0 or bridge.call('Sys.getpid')[0] != ours[0]))"""
    assert start_python(code).wait() == 0
