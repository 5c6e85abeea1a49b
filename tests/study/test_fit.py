import json
from dataclasses import replace

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import pyvalid
from pyvalid.cli import main
from pyvalid.study import work
from tests.subjects import change, study

DESIGN = {"subject": "donor", "condition": "condition", "progress": False}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    counts = study(
        genes=40, cells=40, mean_change=change(40, range(4), [0, 0, 0, 1, 1, 1], 1.2), age=[2, 9, 4, 3, 7, 5]
    )
    symbols = pd.DataFrame({"symbol": counts.genes.str.upper()}, counts.genes)
    path = tmp_path_factory.mktemp("study") / "counts.h5ad"
    anndata.AnnData(counts.matrix.T.tocsr(), counts.cell_table.assign(kind=np.arange(240) % 2), symbols).write_h5ad(
        path
    )
    return path


@pytest.fixture(scope="module")
def fitted(source):
    return pyvalid.fit_study(source, adjust="age", by="kind", **DESIGN)


def test_a_saved_study_gives_the_same_lists_with_no_pass_over_the_cells(fitted, source, tmp_path, monkeypatch):
    direct = pyvalid.compare(source, adjust="age", by="kind", mean_fold=2, **DESIGN)
    path = fitted.save(tmp_path / "study.nc")
    monkeypatch.setattr(work, "tally_groups", None)
    for name, table in pyvalid.compare(path, mean_fold=2).tables.items():
        pd.testing.assert_frame_equal(table, direct.tables[name])
    assert direct.tests["called"].sum() > 0
    pd.testing.assert_frame_equal(*(pyvalid.variable(each, progress=False).genes for each in (path, fitted)))


def test_compare_and_variable_share_one_epsilon(fitted):
    sides = pyvalid.compare(fitted)["residual"].query("group == '0'")[["first", "second"]].mean(axis=1)
    epsilon = pyvalid.variable(fitted, progress=False)["0"].genes["epsilon"]
    assert (sides - epsilon).abs().median() < 0.03 < epsilon.std() / 5


def test_the_lists_follow_the_fits_posterior(fitted):
    group, order = fitted.group("0"), np.arange(40)[::-1]
    marginals = {test: each.select(order) for test, each in group.estimates.changes["B"].items()}
    shuffled = replace(group, estimates=replace(group.estimates, changes={"B": marginals}))
    called = [pyvalid.compare(replace(fitted, groups={"0": each})).called("mean").index for each in (group, shuffled)]
    assert {*called[0]} == {*fitted.genes[:4]} and {*called[1]} == {*fitted.genes[-4:]}


def test_a_saved_study_finds_its_counts_beside_it_and_refuses_others(fitted, source, tmp_path):
    assert pyvalid.load_study(fitted.save(source.with_name("study.nc"))).counts().cells.equals(fitted.cells)
    moved = fitted.save(tmp_path / "study.nc")
    with pytest.raises(pyvalid.InputError, match="needs the study's counts"):
        pyvalid.load_study(moved).counts()
    other = anndata.read_h5ad(source)
    other.X = other.X * 2
    other.write_h5ad(tmp_path / source.name)
    with pytest.raises(pyvalid.InputError, match="has changed"):
        pyvalid.load_study(moved).counts()


def test_a_study_refuses_another_design_and_a_damaged_file(fitted, tmp_path):
    with pytest.raises(pyvalid.InputError, match="`subject` is for counts"):
        pyvalid.compare(fitted, subject="age")
    with h5py.File(path := fitted.save(tmp_path / "study.nc")) as file:
        start = max(file.values(), key=lambda array: array.size).id.get_chunk_info(0).byte_offset
    damaged = bytearray(path.read_bytes())
    damaged[start + 9] ^= 0xFF
    path.write_bytes(damaged)
    with pytest.raises(pyvalid.InputError, match="is damaged"):
        pyvalid.load_study(path)


def test_cell_types_that_are_compared_as_one_are_warned_of(source):
    data = anndata.read_h5ad(source)
    data.obs["cell_type"] = np.array(["B", "T"])[data.obs.pop("kind")]
    apart = [{}, {"by": "cell_type"}, {"where": {"cell_type": "T"}}, {"condition": None}]
    warnings = [str(pyvalid.fit_study(data, **DESIGN | each).provenance.warnings) for each in apart]
    assert ["several types" in each for each in warnings] == [True, False, False, False]


def test_the_commands_save_a_study_and_read_it(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = [f"compare {source} --condition condition --subject donor --save s.nc", "compare s.nc --efdr 0.1 --out a"]
    assert [CliRunner().invoke(main, line.split()).exit_code for line in [*lines, lines[0]]] == [0, 0, 2]
    assert json.loads((tmp_path / "a" / "summary.json").read_text())["called"]["mean"] == 4
