import gc
import mmap
import weakref

import numpy as np
import pandas as pd
import pytest

import pyvalid
from pyvalid.study import footprint, shelf
from pyvalid.support import memory
from tests.subjects import study

DESIGN = {"condition": "condition", "subject": "donor", "by": "kind", "progress": False}


@pytest.fixture(scope="module")
def counts():
    """Three cell types, with a third of the genes nearly empty, and more of the rest than other labellings take."""
    change = np.zeros((810, 18))
    change[:270], change[-20:] = -12, np.tile([0, 0, 0, 2, 2, 2], 3)
    layout = {"conditions": [*"AAABBB"] * 3, "subjects": [*"abcdef"] * 3, "kind": np.repeat([*"xyz"], 6)}
    return study(genes=810, cells=30, mean_change=change, **layout)


def test_groups_that_are_read_apart_and_wait_on_disk_give_the_same_lists(counts, monkeypatch, tmp_path):
    together = pyvalid.compare(counts, relabellings=1, **DESIGN)
    monkeypatch.setattr(footprint, "_SITES_AT_ONCE", 1)
    monkeypatch.setattr(shelf, "MOST_HELD", 0)
    apart = pyvalid.compare(counts, relabellings=1, **DESIGN)
    assert isinstance(apart.study.group("z").tally.node_counts.base, mmap.mmap)
    assert len(apart.study.group("z").fitted) == 540
    assert len(apart.called("mean")) >= 55
    for test in ("mean", "residual"):
        pd.testing.assert_frame_equal(apart[test], together[test], atol=1e-3)
    pd.testing.assert_frame_equal(apart.relabelled, together.relabelled)
    opened = pyvalid.load_study(apart.study.save(tmp_path / "study.nc"))
    pd.testing.assert_frame_equal(opened.by_sample(), apart.study.by_sample())


def test_what_was_put_on_disk_leaves_memory_at_once(monkeypatch):
    monkeypatch.setattr(shelf, "MOST_HELD", 0)
    watched = weakref.ref(values := np.arange(1e5))
    gc.disable()
    try:
        (kept,) = shelf.Shelf().keep([values])
        del values
        assert watched() is None
    finally:
        gc.enable()
    assert kept[-1] == 99_999


def test_the_guard_counts_every_group(counts, monkeypatch):
    monkeypatch.setattr(footprint, "_FIXED", 0)
    with memory.limited(1e7, "this test"):
        pyvalid.fit_study(counts, where={"kind": "x"}, **DESIGN)
        with pytest.raises(pyvalid.InputError, match=r"810 genes in 6 samples and 3 groups would need about \d"):
            pyvalid.fit_study(counts, **DESIGN)
