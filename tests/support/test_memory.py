import os
import subprocess
import sys

import pytest

from pyvalid import InputError
from pyvalid.support import memory

# What /proc/self/cgroup says, and the limits under /sys/fs/cgroup.
PLACES = {
    "container": ("0::/\n", {"memory.max": 1000}),
    "SLURM job": ("0::/slurm/job_7/step_0\n", {"slurm/job_7/memory.max": 1000, "slurm/job_7/step_0/memory.max": "max"}),
    "version 1 container": ("4:memory:/docker/a1\n3:cpu:/x\n0::/\n", {"memory/memory.limit_in_bytes": 1000}),
    "version 1 job": (
        "4:memory:/job_7/step_0\n",
        {"memory/job_7/memory.limit_in_bytes": 1000, "memory/job_8/memory.limit_in_bytes": 5},
    ),
}


@pytest.mark.parametrize("place", PLACES)
def test_the_limit_of_a_control_group_is_found(place, tmp_path):
    listing, limits = PLACES[place]
    for name, text in {"listing": listing, **limits}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(text))
    assert memory.cgroup_limits(tmp_path / "listing", tmp_path) == [1000]


def test_a_system_without_control_groups(tmp_path):
    assert memory.cgroup_limits(tmp_path / "absent", tmp_path) == []


def test_a_jobs_limit_refuses_what_the_machine_could_hold(monkeypatch):
    monkeypatch.setattr(memory, "cgroup_limits", lambda: [5e8])
    memory.require_memory(3e8, "This", "")
    with pytest.raises(InputError, match=r"600 MB of memory, and this job or container is limited to 500 MB"):
        memory.require_memory(6e8, "This", "")


def test_a_workers_limit_holds_only_while_it_is_set():
    with memory.limited(1e6, "this worker"), pytest.raises(InputError, match="this worker is limited to 1 MB"):
        memory.require_memory(2e6, "This", "")
    memory.require_memory(2e6, "This", "")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this limit")
@pytest.mark.parametrize(
    ("kilobytes", "message"), [(400_000, "libraries reserve about"), (2_500_000, "`ulimit -v` leaves")]
)
def test_a_limit_on_address_space_gets_one_line(kilobytes, message, tmp_path):
    line = (
        f'ulimit -v {kilobytes}; exec taskset -c "$1" "$0" -m pyvalid simulate --genes 10000 --cells 15000 --out "$2"'
    )
    arguments = sys.executable, str(min(os.sched_getaffinity(0))), tmp_path / "x.h5ad"
    run = subprocess.run(["sh", "-c", line, *arguments], capture_output=True, text=True)
    assert (run.returncode, len(run.stderr.splitlines())) == (2, 1)
    assert message in run.stderr
