"""Designs beyond two plain groups, from the counts to the lists."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import sparse

import pyvalid
from pyvalid.cli import main
from pyvalid.models.simulation import Simulation
from pyvalid.study.design.matrix import Design
from pyvalid.study.inference import screens
from pyvalid.support.errors import InputError
from tests.subjects import change, study

GENES = 60
FIRST, SECOND = ({f"gene_{number + 1}" for number in rows} for rows in (range(6), range(6, 12)))
QUIET = {"progress": False, "jobs": 1}


def compare(counts, **options):
    return pyvalid.compare(
        counts, **{"condition": "condition", "subject": "donor", "relabellings": 0} | QUIET | options
    )


def called(result, test):
    return set(result.called(test).index)


def renamed(counts, **names):
    return replace(counts, cell_table=counts.cell_table.rename(columns=names))


@pytest.fixture(scope="module")
def visits():
    """Six donors with three visits each. In B, the first genes are far higher at one of them."""
    arm, visit = np.repeat([*"AB"], 9), np.tile([*"xyz"], 6)
    shift = change(GENES, range(6), (arm == "B") & (visit == "z"), np.log(10))
    subjects = np.repeat([*"abcdef"], 3)
    return study(genes=GENES, cells=60, conditions=arm, subjects=subjects, mean_change=shift, visit=visit)


def test_a_subjects_visits_are_kept_apart_whether_named_or_found(visits):
    found, named = compare(visits), compare(visits, sample="visit")
    assert found["residual"]["prob"].to_numpy() == pytest.approx(named["residual"]["prob"].to_numpy(), abs=1e-6)
    assert not called(found, "residual") and found.group().design.effects == ("sample", "subject")
    assert "told apart by visit" in str(found)
    assert (found.samples.index[0], named.samples.index[0]) == ("a, visit #1", "a, x")
    pooled = compare(renamed(visits, visit="leiden"))
    apart, together = (each["dispersion"].loc[[*FIRST], "log2_fold_change"].mean() for each in (found, pooled))
    assert abs(apart) < np.log2(1.5) < together  # No delta changed, but pooling makes it seem to.


def test_a_call_that_a_pooled_column_explains_is_withheld_and_others_stand():
    arm, lane = np.repeat([*"AB"], 6), np.tile([*"xy"], 6)
    shift = change(GENES, range(6), (arm == "B") & (lane == "y"), np.log(10))
    shift = shift - change(GENES, range(6), arm == "B", np.log(5.5))  # The pooled mean stays as it is in A.
    noise = change(GENES, range(6, 12), arm == "B", np.log(6))
    shape = {"conditions": arm, "subjects": np.repeat([*"abcdef"], 2), "lane": lane}
    counts = study(genes=GENES, cells=150, mean_sd=0.05, mean_change=shift, dispersion_change=noise, **shape)
    table = compare(counts)["residual"]
    withheld, stand = table[table["call"] == "withheld"], set(table.index[table["call"] == "higher in B"])
    assert len(withheld) >= 3 and set(withheld.index) <= FIRST and withheld["reason"].str.contains("with lane").all()
    assert len(stand) >= 4 and stand <= SECOND

    def listed(counts):
        return pyvalid.variable(counts, subject="donor", where={"condition": "B"}, percentile=0.7, **QUIET)

    as_types, as_lanes = listed(renamed(counts, lane="cell_type")), listed(counts)
    lost = set(as_types.highly_variable) - set(as_lanes.highly_variable)
    assert lost and lost <= FIRST and set(as_lanes.genes.loc[[*lost], "call"]) == {"withheld"}
    assert "differs with lane" in str(as_lanes)


def test_visits_that_are_too_small_to_keep_apart_are_pooled_with_a_note(visits):
    fitted = pyvalid.fit_study(visits, condition="condition", subject="donor", min_sample_cells=100, **QUIET)
    assert len(fitted.group().design.subjects) == 6 and "Pooled each subject's cells" in fitted.group().notes[0]


@pytest.fixture(scope="module")
def lanes():
    """Four donors who differ much, with four lanes each that differ little."""
    donors = np.random.default_rng(1).normal(0, 0.6, (GENES, 4)).repeat(4, axis=1)
    shape = {"conditions": np.repeat([*"AB"], 8), "subjects": np.repeat([*"abcd"], 4), "lane": range(16)}
    return study(genes=GENES, cells=30, mean_sd=0.03, mean_change=donors, **shape)


def test_lanes_do_not_count_as_subjects(lanes):
    result = compare(lanes, subject="lane")
    assert len(called(result, "mean")) <= 1 and "Subjects: 4 of donor" in str(result)
    assert "come from 4 of 'donor'" in result.provenance.warnings[0]
    assert len(called(compare(lanes, subject="lane", sample="lane"), "mean")) >= 10
    with pytest.raises(InputError, match=r"no replication.*come from 2 of 'donor'"):
        compare(lanes, subject="lane", where={"donor": ["a", "c"]})


def test_relabellings_keep_a_subjects_samples_together(lanes):
    design = pyvalid.fit_study(lanes, condition="condition", subject="donor", **QUIET).group().design
    others = design.relabellings(10, np.random.default_rng(0))
    assert len(others) == 2 and all(np.ptp(each.values.reshape(4, 4), axis=1).max() == 0 for each in others)


def test_copies_are_refused_by_name_even_if_shuffled_and_partial():
    counts = study(genes=GENES, cells=30)
    dense = counts.matrix.toarray()
    dense[:, 30:50] = dense[:, 19::-1]
    with pytest.raises(InputError, match="The samples 's0', 's1' are copies"):
        compare(replace(counts, matrix=sparse.csr_array(dense)))


def test_called_genes_with_no_count_on_one_side_are_named_as_perhaps_unmeasured():
    counts = study(genes=GENES, cells=40, mean_change=change(GENES, range(6), [0, 0, 0, 1, 1, 1], -50))
    assert "6 called genes have no count at all on one side" in str(compare(counts))


@pytest.fixture(scope="module")
def types():
    """Five paired donors with two cell types. The first genes respond in M alone, and the second in both."""
    arm, kind = np.tile([*"AABB"], 5), np.tile([*"TM"], 10)
    rng, rise = np.random.default_rng(2), np.log(3)
    shift = change(GENES, range(6), (arm == "B") & (kind == "M"), rise) + change(GENES, range(6, 12), arm == "B", -rise)
    shift += rng.normal(0, 0.5, (GENES, 10)).repeat(2, axis=1) * (np.arange(GENES) >= 40)[:, None]  # of each library
    noise = change(GENES, range(12, 18), (arm == "B") & (kind == "M"), np.log(6))
    shape = {"conditions": arm, "subjects": np.repeat([*"abcde"], 4), "cell_type": kind}
    return study(genes=GENES, cells=100, mean_sd=0.05, mean_change=shift, dispersion_change=noise, **shape)


def test_an_interaction_finds_responses_that_differ_and_not_those_that_are_shared(types):
    result = compare(types, interaction="cell_type")
    assert result.group().design.effects == ("sample", "condition", "subject")
    table = result.called("interaction-mean")
    assert (
        set(table.index) == FIRST and set(table["call"]) == {"higher in M"} and set(table["between"]) == {"T against M"}
    )
    assert (table["first"] - table["second"]).to_numpy() == pytest.approx(table["log2_fold_change"], abs=0.05)
    assert called(result, "mean") >= SECOND
    noisier = called(result, "interaction-residual")
    assert len(noisier) >= 4 and noisier <= {f"gene_{number + 1}" for number in range(12, 18)}
    assert "interaction_mean_call" in result.annotation().var


def test_each_cell_type_can_have_its_lists_beside_the_interaction(types):
    result = compare(types, interaction="cell_type", by="cell_type")
    assert [*result.groups] == ["M", "T", "all cells"]
    assert called(result, "interaction-mean") == FIRST


def test_a_slope_can_differ_between_groups():
    age, sex = np.tile(np.arange(20, 80, 10), 2), np.repeat([*"fm"], 6)
    shift = change(GENES, range(6), (sex == "m") * (age - 45) / 25, 1) + change(GENES, range(6, 12), (age - 45) / 25, 1)
    result = compare(study(genes=GENES, conditions=age, mean_change=shift, sex=sex), interaction="sex")
    assert called(result, "interaction-mean") == FIRST


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"interaction": "condition"}, "other than that"),
        ({"interaction": "site"}, "no interaction to test|within one level of site"),
        ({"interaction": "sex", "adjust": "sex"}, "already adjusts"),
        ({"interaction": "sex", "where": {"donor": ["s0", "s1", "s3", "s4"]}}, "condition and sex has one subject"),
        ({"contrast": "B - C"}, "The levels are 'A', 'B'"),
    ],
)
def test_what_cannot_be_asked_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        compare(study(genes=20, cells=12, sex=[*"fmfmfm"], site=[*"xxxyyy"]), **options)


def test_any_contrast_comes_from_a_saved_study_as_from_a_fit_with_that_reference(tmp_path):
    arm = np.repeat([*"ABC"], 3)
    shift = change(GENES, range(6), arm == "B", np.log(4)) + change(GENES, range(6, 12), arm != "A", np.log(4))
    counts = study(genes=GENES, conditions=arm, mean_change=shift)
    saved = pyvalid.fit_study(counts, condition="condition", subject="donor", **QUIET).save(tmp_path / "study.nc")
    line = ["compare", saved, "--contrast", "B - C", "--contrast", "(B + C)/2 - A", "--out", tmp_path / "out"]
    run = CliRunner().invoke(main, [*map(str, line), "--relabellings", "0"], catch_exceptions=False)
    assert "Tested: B - C; (B + C)/2 - A." in run.output
    table = pd.read_csv(tmp_path / "out" / "mean.csv", index_col=["contrast", "gene"])
    assert set(table.loc["B - C"].query("call == 'higher in B'").index) == FIRST
    assert set(table.loc["(B + C)/2 - A"].query("call == 'higher in B and C'").index) >= SECOND
    expected = compare(counts, reference="C")["mean"].query("contrast == 'B against C'")["log2_fold_change"]
    assert table.loc["B - C"].loc[expected.index, "log2_fold_change"].to_numpy() == pytest.approx(expected, abs=0.01)


def test_a_screen_in_blocks_agrees_with_the_whole_regression(monkeypatch):
    target = np.array(["control"] * 4 + [f"t{number:02}" for number in range(14) for _ in range(2)])
    shift = change(30, range(3), target == "t03", np.log(4))
    counts = study(genes=30, cells=40, conditions=target, mean_change=shift)
    result = compare(counts)
    assert len(screens.blocks(result.group().design, {})) == 2
    assert set(result.called("mean")["contrast"]) == {"t03 against control"} and len(result.called("mean")) == 3
    across = pyvalid.compare(result.study, contrast="t03 - t04", relabellings=0)
    assert len(across.called("mean")) == 3
    monkeypatch.setattr(screens, "MOST_LEVELS", 100)
    whole = compare(counts)
    for test, columns, tolerance in [("mean", ["log2_fold_change"], 0.05), ("residual", ["difference"], 0.1)]:
        assert (result[test][columns] - whole[test][columns].to_numpy()).abs().mean().item() < tolerance
    assert result["mean"]["first"].to_numpy() == pytest.approx(whole["mean"]["first"].to_numpy(), rel=0.15)


@pytest.mark.parametrize("options", [[], ["--reference=wild"]])
def test_a_screen_is_printed_in_brief_and_a_reference_by_chance_is_pointed_out(tmp_path, options):
    target = np.array(["wild"] * 4 + [f"t{number:02}" for number in range(14) for _ in range(2)])
    shift = change(30, range(3), target == "t13", np.log(4))
    counts = study(genes=30, cells=40, conditions=target, mean_change=shift)
    path = Simulation(counts, {}, pyvalid.Basics()).save(tmp_path / "screen.h5ad")
    design = ["--condition=condition", "--subject=donor", "--relabellings=0", "--quiet", "--out", str(tmp_path / "out")]
    result = CliRunner().invoke(main, ["compare", str(path), *design, *options], catch_exceptions=False)
    caption, *table = result.stdout.partition("\n\n")[0].splitlines()
    assert "30 of 42 lists" in caption and "t13 against" in table[1] and max(map(len, table)) < 100
    assert len(pd.read_csv(tmp_path / "out" / "tests.csv")) == 42
    assert ("compared with t00, only because it is the first. wild has" in result.stderr) == (not options)


@pytest.mark.parametrize(("replicates", "count"), [(1, 3), (3, 2), (6, 3)])
def test_blocks_are_larger_only_where_that_gives_each_ample_freedom(replicates, count):
    target = ["control"] * 3 + [f"t{number:02}" for number in range(24) for _ in range(replicates)]
    found = screens.blocks(Design.of(np.arange(len(target)), target), {})
    assert len(found) == count
    assert all(block.design.freedom[0] >= 20 for block in found) == (replicates > 1)


def test_every_gene_in_every_sample_has_errors_that_cover_the_truth():
    """Two fits share the truth and not the cells, so their difference shows the size of the errors."""
    counts = study(genes=150, cells=400)
    halves = (counts.select(cells=np.arange(2400) % 2 == half) for half in (0, 1))
    options = {"condition": "condition", "subject": "donor", "size_factors": "size", **QUIET}
    first, second = (pyvalid.fit_study(half, **options).by_sample() for half in halves)
    assert first.shape[0] == 900 and first["sample"].tolist()[:2] == ["s0", "s1"]
    for name in ("log_mu", "log_delta", "epsilon"):
        scores = (first[name] - second[name].to_numpy()) / np.hypot(
            first[f"{name}_se"], second[f"{name}_se"].to_numpy()
        )
        assert 0.7 < scores.std() < 1.15


def test_a_covariate_that_varies_in_one_sample_is_still_allowed_for_between_samples():
    arm, age = np.repeat([*"AB"], 8), np.append(np.arange(20, 60, 5), np.arange(45, 85, 5))
    shift = np.outer(np.arange(GENES) < 6, (age - 50) / 20)
    counts = study(genes=GENES, cells=40, conditions=arm, subjects=np.arange(16), mean_change=shift, age=age)
    steady = compare(counts, adjust="age")["mean"]["log2_fold_change"]
    counts.cell_table.loc[counts.cell_table.index[:20], "age"] += 1
    assert len(called(compare(counts), "mean") & FIRST) >= 4
    adjusted = compare(counts, adjust="age")
    assert (adjusted["mean"]["log2_fold_change"] - steady).abs().max() < 0.05 and "of each sample" in str(adjusted)
    counts.cell_table.loc[counts.cell_table["age"] < 25, "age"] = -999
    with pytest.raises(InputError, match="code for a missing value"):
        compare(counts, adjust="age")
