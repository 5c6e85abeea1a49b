import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from pyvalid.models.backend import programs
from pyvalid.models.basics import density


def step(memory, x):
    print("traced")
    return memory + density._bend(x)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """As a new process would: give the result, and whether the function was traced."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def run(size=3):
        programs.forget()
        x = np.ones(size)
        found = programs.compiled(step, x, x)(programs.on_device(np.zeros(size)), x)
        return float(found[0]), "traced" in capsys.readouterr().out

    yield run
    programs.forget()


RIGHT = pytest.approx(2 - np.e)


def test_a_program_is_traced_once_for_each_shape(run):
    assert [run(), run(), run(4), run(4)] == [(RIGHT, True), (RIGHT, False), (RIGHT, True), (RIGHT, False)]


def test_a_change_to_the_loaded_code_or_to_a_library_is_never_served_the_old_program(run, monkeypatch):
    run()
    with monkeypatch.context() as changed:
        changed.setattr(density, "_bend", lambda x: 5 * x)
        assert run() == (5, True)
    assert run() == (RIGHT, False)
    monkeypatch.setattr("jaxlib.__version__", "99")
    assert run() == (RIGHT, True)


@pytest.mark.parametrize("damage", ["empty", "cut", "flipped", "swapped"])
def test_a_damaged_entry_is_compiled_again_and_replaced(run, tmp_path, damage):
    run(4)
    (other,) = tmp_path.glob("pyvalid/programs/*")
    run()
    (entry,) = set(tmp_path.glob("pyvalid/programs/*")) - {other}
    whole = entry.read_bytes()
    flipped = whole[:2000] + bytes([whole[2000] ^ 1]) + whole[2001:]
    entry.write_bytes({"empty": b"", "cut": whole[:-9], "flipped": flipped, "swapped": other.read_bytes()}[damage])
    assert [run(), run()] == [(RIGHT, True), (RIGHT, False)]


def test_a_cache_that_cannot_be_written_costs_only_time(run, tmp_path):
    (tmp_path / "pyvalid").write_text("a file in the folder's place")
    assert [run(), run()] == [(RIGHT, True)] * 2


def test_the_entries_that_were_used_longest_ago_make_way(run, tmp_path, monkeypatch):
    monkeypatch.setattr(programs, "MOST_ENTRIES", 2)
    assert [run(size)[1] for size in (1, 2, 1, 3, 1, 2)] == [True, True, False, True, False, True]


FIT = """
import sys, jax, pyvalid
events = []
jax.monitoring.register_event_duration_secs_listener(lambda event, seconds, **_: events.append(event))
data = pyvalid.simulate(genes=int(sys.argv[1]), cells=int(sys.argv[2]))
fit = pyvalid.fit(data, chains=1, warmup=20, draws=20, progress=False)
print(len(events), float(fit.draws["mu"].sum()))
"""


def test_a_later_process_fits_other_data_without_tracing_and_repeats_the_draws(tmp_path):
    def fit(*sizes):
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
        command = [sys.executable, "-W", "error", "-c", FIT, *map(str, sizes)]
        return subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stdout.split()

    first = fit(20, 10)
    shutil.rmtree(tmp_path / "pyvalid" / "programs")  # JAX's own cache stays, and must not be what is stored next.
    _, other, again = fit(20, 10), fit(900, 70), fit(20, 10)
    assert (first[0] != "0", other[0], again) == (True, "0", ["0", first[1]])
