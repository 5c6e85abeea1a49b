"""Schedulers and workers that these tests start, on loopback."""

import os
import time

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

import pyvalid
from pyvalid.replicates import cluster as cluster_module
from pyvalid.replicates.runner import Placement, replicate
from pyvalid.support.errors import EngineError, InputError

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://", "silence_logs": 50}


@pytest.fixture(scope="module")
def address():
    """One worker of three threads. The scheduler gives up on a task at its first crash, which saves restarts."""
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        distributed.LocalCluster(n_workers=1, threads_per_worker=3, memory_limit="3GB", **LOOPBACK) as cluster,
    ):
        yield cluster.scheduler_address


def run(task, count=8, **placement):
    return replicate(task, count, seed=0, identity={}, label="test", placement=Placement(progress=False, **placement))


def test_a_crash_is_blamed_on_its_own_replicate_and_the_others_are_as_local_ones(address):
    def task(index, rng):
        time.sleep(0.1)
        if index == 3:
            os._exit(1)
        return {"value": rng.random()}

    found = run(task, scheduler=address)
    assert list(found.failures) == [3]
    assert "killed every Dask worker" in found.failures[3].reason
    expected = run(lambda index, rng: {"value": rng.random()}, jobs=1).stack("value")
    np.testing.assert_array_equal(found.stack("value"), np.delete(expected, 3))


def test_a_large_job_stays_out_of_the_graph_and_is_removed_afterwards(address):
    """Dask warns of a graph of over 10 MB, and a warning fails a test."""
    large = np.arange(3_000_000.0)
    assert run(lambda index, rng: {"value": large[index]}, scheduler=address).stack("value").tolist() == [*range(8)]
    with distributed.Client(address, set_as_default=False) as client:
        kept = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.task_metadata)
    assert {value for key, value in kept.items() if key.startswith("pyvalid-")} == {None}


@pytest.fixture(scope="module")
def nuts():
    def poisson(data):
        with numpyro.plate("gene", len(data["counts"])):
            mu = numpyro.sample("mu", dist.Gamma(4.0, 1.0))
        numpyro.sample("counts", dist.Poisson(mu[:, None]), obs=data["counts"])

    sizes = {"sims": 6, "genes": 3, "cells": 4, "warmup": 50, "rank_draws": 20}
    return {"model": pyvalid.NumPyroModel(poisson), "engine": "nuts", "progress": False, **sizes}


def test_nuts_on_a_worker_of_three_threads_gives_the_ranks_of_a_local_run(address, nuts):
    there, here = pyvalid.sbc(scheduler=address, **nuts), pyvalid.sbc(jobs=1, **nuts)
    assert not there.runs.failures
    for name in ("mu", "log_likelihood"):
        np.testing.assert_array_equal(there.ranks[name].values, here.ranks[name].values)


def test_a_fit_too_large_for_a_worker_is_refused_with_the_estimate(address, nuts):
    with pytest.raises(
        InputError, match=r"need about \d\.\d GB of memory, and each .* 3 threads is limited to 1\.6 GB"
    ):
        pyvalid.sbc(scheduler=address, draws=60_000_000, **nuts)


def test_a_worker_that_dask_has_paused_ends_the_run_with_the_reason(monkeypatch):
    monkeypatch.setattr(cluster_module, "SECONDS_BETWEEN_LOOKS", 0.2)
    with distributed.LocalCluster(n_workers=1, processes=False, memory_limit="20MB", **LOOPBACK) as cluster:
        while cluster.workers[0].status.name != "paused":
            time.sleep(0.05)
        with pytest.raises(EngineError, match=r"paused a worker that holds [\d,]+ MB of its 20 MB"):
            run(lambda index, rng: {"value": index}, scheduler=cluster)


@pytest.mark.long
def test_workers_that_expire_are_replaced_as_in_the_recipe_for_slurm():
    """The work takes longer than two lifetimes of a worker."""

    def task(index, rng):
        time.sleep(0.5)
        return {"value": rng.random(), "process": os.getpid()}

    with distributed.LocalCluster(n_workers=0, threads_per_worker=1, lifetime="10s", **LOOPBACK) as cluster:
        cluster.adapt(minimum=1, maximum=1)
        found = run(task, 45, scheduler=cluster)
    assert len(found.records) == 45
    assert len(set(found.stack("process"))) >= 3
