import anndata
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import pyvalid
from pyvalid.cli import main
from tests.together import DESIGN, Cells, names

STEADY, CHANGED = names(range(15)), names(range(15, 30))


@pytest.fixture(scope="module")
def planted():
    """One program is alike in A and B, one has four times the variance in B, and g40 and g41 go together in B alone."""
    cells = Cells()
    values = cells.add_program(range(15), 0.7), cells.add_program(range(15, 30), 0.3, 0.6)
    cells.add_program([40, 41], 0, 0.6)
    return cells.draw(), values


@pytest.fixture(scope="module")
def result(planted):
    return pyvalid.programs(planted[0], **DESIGN)


def test_each_program_is_found_as_its_genes_and_only_the_changed_one_is_called(result):
    table = result.programs
    assert set(table.loc[1, "genes"].split(", ")) <= set(STEADY)
    assert set(table.loc[2, "genes"].split(", ")) <= set(CHANGED)
    assert table.loc[[1, 2], "call"].tolist() == ["no call", "higher in B"]
    assert table.loc[2, "low"] < 2 < table.loc[2, "high"]
    assert (table["technical"] == "").all()


def test_scores_follow_the_planted_values(planted, result):
    for number, values in enumerate(planted[1], 1):
        assert np.corrcoef(result.scores.loc[planted[0].obs_names, f"program_{number}"], values)[0, 1] > 0.8


def test_over_dispersion_splits_into_shared_and_own(result):
    genes = result.genes
    np.testing.assert_allclose(genes["shared"] + genes["own"], genes["delta"])
    assert genes.loc[STEADY, "own"].median() == pytest.approx(np.exp(-1.6), rel=0.35)
    assert genes.loc[STEADY, "shared_share"].min() > 0.4
    assert genes.loc[names(range(50, 120)), "shared_share"].median() < 0.1


def test_a_pair_that_changes_is_called_and_a_steady_one_is_not(result):
    pairs = result.pairs
    pair = pairs[pairs["gene"].isin(["g40", "g41"]) & pairs["partner"].isin(["g40", "g41"])].squeeze()
    assert (pair["call"], len(pairs)) == ("higher in B", 120 * 119 / 2)
    assert abs(pair["second"]) < 0.15 < pair["low"]
    steady = pairs[pairs["gene"].isin(STEADY) & pairs["partner"].isin(STEADY)]
    assert (steady["correlation_low"] > 0.1).all()
    assert (steady["call"] == "no call").all()


def test_listed_pairs_come_from_a_file_and_need_no_condition(planted, tmp_path):
    (tmp_path / "pairs.csv").write_text("g0,g1\ng1,g0\ng60,g61\ng0,absent\n")
    result = pyvalid.programs(planted[0], subject="donor", pairs=tmp_path / "pairs.csv", progress=False)
    assert result.pairs[["gene", "partner", "call"]].to_numpy().tolist() == [
        ["g0", "g1", "together"],
        ["g60", "g61", "no call"],
    ]
    assert "absent" in str(result.provenance.notes)
    with pytest.raises(pyvalid.InputError, match="two genes"):
        pyvalid.programs(result.study, pairs=["g0", "g1"])


def test_depth_and_differences_between_subjects_make_no_program(tmp_path):
    cells = Cells(1)
    depth = cells.rng.normal(0, 0.5, (cells.size, 1))
    cells.log_rate += depth * cells.rng.normal(1, 0.15, 120) + np.outer(
        cells.rng.normal(size=8)[cells.sample], np.arange(120) < 30
    )
    result = pyvalid.programs(data := cells.draw(), **DESIGN)
    assert result.programs.empty
    assert (result.pairs["call"] == "no call").all()
    assert "Found 0 programs" in result.save(tmp_path / "out").read_text()
    result.annotate(data)
    assert (data.var["basics_shared"] == 0).all()


def test_shallower_cells_change_neither_a_program_nor_its_pairs():
    cells = Cells(2, cells=300, paired=True)
    cells.add_program(range(25), 0.6)
    cells.log_rate[cells.in_b] -= np.log(5)
    result = pyvalid.programs(cells.draw(), dispersion_fold=1.2, **DESIGN)
    assert abs(result.programs.loc[1, "log2_fold_change"]) < 0.35
    assert (result.programs["call"] == "no call").all()
    assert (result.pairs["call"] != "no call").sum() <= 3


def test_the_command_marks_a_program_of_doublets_and_writes_scores_by_group(tmp_path):
    cells = Cells(3)
    other = np.arange(cells.size) % 2 == 0
    cells.log_rate[:, :15] += np.where(other | (cells.rng.random(cells.size) < 0.08), 1, -2)[:, None]
    cells.draw(kind=np.where(other, "myeloid/DC", "T")).write_h5ad(path := tmp_path / "cells.h5ad")
    line = f"programs {path} --subject donor --condition condition --by kind --pair-genes 70"
    line += f" --into {path} --out {tmp_path}/out"
    assert CliRunner().invoke(main, line.split(), catch_exceptions=False).exit_code == 0
    table = pd.read_csv(tmp_path / "out/programs.csv")
    assert table.loc[0, "group"] == "T"
    assert table.loc[0, "technical"].startswith("follows myeloid/DC")
    assert len(pd.read_csv(tmp_path / "out/pairs.csv")) == 70 * 69
    data = anndata.read_h5ad(path)
    assert (data.obs["basics_program_1_T"].isna() == other).all()
    assert set(data.var["basics_weight_1_T"].nlargest(15).index) == set(names(range(15)))


def test_genes_that_one_level_lacks_give_wide_intervals_and_no_changed_pair():
    cells = Cells(4)
    cells.add_program(range(10), 0.7)
    cells.log_rate[~cells.in_b, :10] -= 7
    pairs = pyvalid.programs(cells.draw(), **DESIGN).pairs
    within, width = pairs[["gene", "partner"]].isin(names(range(10))).all(axis=1), pairs["high"] - pairs["low"]
    assert within.sum() == 45 and (pairs["call"] == "no call").all()
    assert width[within].min() > 3 * width.median()


def test_a_saved_study_scores_its_cells_without_the_file_of_counts(result, tmp_path):
    saved = pyvalid.programs(result.study.save(tmp_path / "study.nc"), pair_genes=2)
    pd.testing.assert_frame_equal(saved.scores, result.scores, atol=1e-4)


def test_pairs_may_have_semicolons_between_them(result, tmp_path):
    (tmp_path / "pairs.csv").write_text("g40;g41\ng0;g1\n")
    assert len(pyvalid.programs(result.study, pairs=tmp_path / "pairs.csv").pairs) == 2
