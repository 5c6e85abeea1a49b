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
    with pytest.raises(InputError, match=r"0\.6 GB of memory, and this job or container is limited to 0\.5 GB"):
        memory.require_memory(6e8, "This", "")
