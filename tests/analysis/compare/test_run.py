import json
import subprocess
import sys
from dataclasses import replace

import anndata
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import sparse

import pyvalid
from pyvalid.cli import main
from pyvalid.report.page import Table
from pyvalid.study.group import GroupFit
from pyvalid.study.run import fit_in_memory
from tests.subjects import change, study

IN_B = np.array([0, 0, 0, 1, 1, 1])
UP, NOISY = np.arange(10), np.arange(10, 25)


def compare(counts, **options):
    usual = {"condition": "condition", "subject": "donor", "relabellings": 0, "progress": False, "jobs": 1}
    return pyvalid.compare(counts, **usual | options)


def called(result, test, call="higher in B"):
    table = result.called(test)
    return {int(gene.removeprefix("gene_")) - 1 for gene in table.index[table["call"] == call]}


def planted(**settings):
    changes = {
        "mean_change": change(120, UP, IN_B, np.log(4)),
        "dispersion_change": change(120, NOISY, IN_B, np.log(5)),
    }
    return study(**changes | settings)


def as_anndata(counts):
    symbols = pd.DataFrame({"symbol": counts.genes.str.replace("gene_", "G")}, index=counts.genes)
    return anndata.AnnData(sparse.csr_matrix(counts.matrix.T), obs=counts.cell_table, var=symbols)


@pytest.fixture(scope="module")
def result():
    counts = planted()
    dense = counts.matrix.toarray()
    dense[30, :300], dense[31], dense[32, 5] = 0, 0, 3000
    return compare(as_anndata(replace(counts, matrix=sparse.csr_array(dense))), relabellings=2)


@pytest.fixture(scope="module")
def atlas():
    """Three levels in two cell types, and a third type that one level lacks."""
    counts = study(genes=40, cells=70, conditions=[*"AABBCC"], mean_change=change(40, range(5), [0, 0, 0, 0, 1, 1], 2))
    kind = np.tile(np.repeat(["T", "B/plasma", "rare"], [30, 28, 12]), 6)
    kind[:70][kind[:70] == "rare"] = "T"
    return replace(counts, cell_table=counts.cell_table.assign(kind=kind))


@pytest.fixture(scope="module")
def by_kind(atlas):
    return compare(atlas, by="kind")


def test_it_finds_planted_changes_with_their_sizes(result):
    assert called(result, "mean") == {*UP, 30}
    for test in ("dispersion", "residual"):
        assert len(called(result, test) & {*NOISY}) >= 12 and len(result.called(test)) <= len(NOISY) + 1
    mean, residual = result["mean"].iloc[UP], result["residual"].iloc[NOISY]
    assert ((mean["low"] < 2) & (mean["high"] > 2)).sum() >= 8
    assert np.log2(mean["first"] / mean["second"]).to_numpy() == pytest.approx(mean["log2_fold_change"], abs=0.05)
    assert residual["difference"].median() == pytest.approx(np.log(5), abs=0.3)


def test_tables_have_the_columns_of_differential_and_say_why_a_gene_is_untested(result):
    columns = ["symbol", "first", "second", "log2_fold_change", "low", "high", "tail_prob", "prob", "call", "reason"]
    assert (result["mean"].index.name, list(result["mean"])) == ("gene", [*columns, "first_level", "second_level"])
    assert result["residual"]["reason"].iloc[30:32].tolist() == [
        "seen in fewer than 2 cells",
        "fewer than 10 counts in all",
    ]
    assert set(result["dispersion"]["reason"].iloc[UP]) == {"its mean differs"}


def test_a_stray_count_is_reported_and_makes_no_call(result):
    assert result.set_aside.loc[["gene_33"]].iloc[0][["symbol", "cell", "count"]].tolist() == ["G33", "cell_6", 3000]
    assert result.tables["strays"].index[0] == "gene_33"
    assert {result[test].loc["gene_33", "call"] for test in ("mean", "dispersion", "residual")} == {"no call"}


def test_other_labellings_give_fewer_calls(result):
    calls = result.relabelled.drop(columns="genes").sum(axis=1)
    assert calls.iloc[0] == result.tests["called"].sum() and calls.iloc[1:].max() <= 2 and len(calls) == 3


def test_a_gene_is_shown_sample_by_sample(result):
    table = result.by_sample("G11")
    assert table["delta"][table["condition"] == "B"].min() > table["delta"][table["condition"] == "A"].max()
    drawn = result.plot_gene("G11").axes[1].collections[-1].get_offsets()
    assert np.asarray(drawn[:, 1]) == pytest.approx(table["delta"])
    for gene, message in {"g11": "Did you mean G11", "G32": "fewer than 10 counts"}.items():
        with pytest.raises(pyvalid.InputError, match=message):
            result.plot_gene(gene)


def test_subjects_that_differ_ten_fold_make_no_calls():
    assert compare(study(mean_sd=0.8, dispersion_sd=0.5, depth=[1, 10, 3, 1, 10, 3])).tests["called"].sum() <= 1


def test_pairing_finds_what_the_subjects_hide():
    subjects = np.tile(np.random.default_rng(1).normal(0, 1, (60, 3)), 2)
    changes = {"mean_change": subjects + change(60, UP, IN_B, 1), "mean_sd": 0.05}
    counts = study(genes=60, subjects=[*"abcabc"], alone=[*"abcdef"], **changes)
    assert called(compare(counts), "mean") == {*UP}
    assert len(compare(counts, subject="alone", sample="alone").called("mean")) <= 2


def test_a_covariate_takes_its_own_effect_away():
    sex = np.array([1, 0, 0, 0, 0, 1, 1, 1, 1, 0])
    in_b = np.arange(10) >= 5
    changes = change(60, range(30), sex, np.tile([3, -3], 30)[:, None]) + change(60, UP, in_b, 1.2)
    counts = study(genes=60, cells=40, conditions=np.where(in_b, "B", "A"), mean_change=changes, sex=sex)
    adjusted = compare(counts, adjust="C(sex)", size_factors="size")
    assert called(adjusted, "mean") == {*UP} and len(adjusted.called("mean")) == 10


def test_a_numeric_condition_gives_changes_for_a_step():
    age = np.array([20, 30, 40, 50, 60, 70])
    counts = study(conditions=age, mean_change=change(120, UP, age - 45, np.log(2) / 10))
    result = compare(counts, per=20)
    assert called(result, "mean", "higher in high condition") == {*UP}
    assert result["mean"]["log2_fold_change"].iloc[UP].median() == pytest.approx(2, abs=0.2)
    assert "over a step of 20 in condition" in result.page().headline
    assert result.plot().axes and result.plot_gene("gene_1").axes


def test_own_size_factors_keep_a_change_that_all_genes_share():
    counts = study(genes=40, mean_change=IN_B * np.log(3))
    assert len(called(compare(counts, size_factors="size"), "mean")) == 40
    assert compare(counts, size_factors="size", offset="ratios").called("mean").empty


def test_noise_that_changes_for_all_genes_is_named():
    result = compare(study(dispersion_change=IN_B * np.log(3)))
    noise = result.noise.loc["B"]
    assert noise["call"] == "higher in B" and noise["fold"] == pytest.approx(3, rel=0.2)
    assert len(called(result, "dispersion")) > 100 and result.called("residual").empty
    assert result.page().advice.startswith("Noise changes for all genes at once")


def test_groups_and_contrasts_add_a_column_each(by_kind):
    table = by_kind.called("mean")
    assert list(table)[:2] == ["group", "contrast"] and len(by_kind["mean"]) == 40 * 2 * 2
    assert table.groupby(["group", "contrast", "call"]).size().to_dict() == {
        ("B/plasma", "C against A", "higher in C"): 5,
        ("T", "C against A", "higher in C"): 5,
    }
    assert by_kind.skipped == {"rare": "Each level of condition needs 2 subjects with 10 cells, but A has 1."}
    assert "Skipped 1 group" in by_kind.page().advice


def test_a_group_is_as_if_it_were_alone(atlas, by_kind):
    alone = compare(atlas, where={"kind": "T"})["residual"]
    pd.testing.assert_frame_equal(by_kind["residual"].query("group == 'T'").drop(columns="group"), alone)


def test_a_stopped_run_resumes_from_its_checkpoint(atlas, by_kind, tmp_path, monkeypatch):
    real, started = GroupFit.of, []

    def stopping(*arguments):
        started.append(True)
        if len(started) == 2:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(GroupFit, "of", stopping)
    with pytest.raises(KeyboardInterrupt):
        compare(atlas, by="kind", checkpoint=tmp_path / "kept")
    resumed = compare(atlas, by="kind", checkpoint=tmp_path / "kept")
    assert len(started) == 3
    for name, table in by_kind.tables.items():
        pd.testing.assert_frame_equal(resumed.tables[name], table)
    assert resumed.set_aside.equals(by_kind.set_aside)
    with pytest.raises(pyvalid.InputError, match="keep_strays"):
        compare(atlas, by="kind", checkpoint=tmp_path / "kept", keep_strays=True)


def test_a_cluster_gives_the_same_result(atlas, by_kind):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=1, processes=False, protocol="inproc", dashboard_address=None) as cluster:
        pd.testing.assert_frame_equal(compare(atlas, by="kind", scheduler=cluster)["mean"], by_kind["mean"])


def test_results_go_into_an_anndata(atlas, by_kind):
    data = as_anndata(atlas)
    by_kind.annotate(data)
    assert (data.var["basics_mean_call_B-plasma_C"] == "higher in C").sum() == 5
    assert data.uns["basics_compare"]["reference"] == "A"


def test_chosen_genes_may_be_symbols_and_keep_their_probabilities():
    counts = as_anndata(study(genes=30))
    every, some = (compare(counts, genes=genes)["mean"] for genes in (None, ["G3", "gene_5"]))
    assert some["prob"].dropna().to_dict() == every["prob"].iloc[[2, 4]].to_dict()
    assert some["reason"].iloc[0] == "not among the chosen genes"
    with pytest.raises(pyvalid.InputError, match="None of the chosen genes"):
        compare(counts, genes=["Sox2"])


def test_one_sample_a_side_is_for_differential_alone():
    counts = study(conditions=["A", "B"], cells=300, dispersion_change=change(120, NOISY, [0, 1], np.log(5)))
    with pytest.raises(pyvalid.InputError, match="no replication: each level of condition has one subject"):
        compare(counts)
    assert (
        pyvalid.compare(fit_in_memory(counts, condition="condition", subject="donor")).tests.loc[
            "residual", "higher in B"
        ]
        >= 12
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subject": "condition"}, "no replication"),
        ({"subject": "lab"}, "no replication: all the cells are of one subject"),
        ({"condition": "lab"}, "nothing to compare"),
        ({"condition": "size"}, "No sample has 10 cells: the largest has 1"),
        ({"adjust": "age + I(age**2) + I(age**3) + I(age**4)"}, "no replication left"),
        ({"adjust": "condition"}, "leave 'condition' out"),
        ({"by": "donor"}, "cannot be 'donor'"),
        ({"by": "age"}, "No group of 'age' can be fitted"),
        ({"by": "knd"}, "no column 'knd'"),
        ({"batch": "lab"}, "takes no `batch`"),
        ({"offset": "none"}, "give those too"),
        ({"change_prior": "flat"}, "one of learned, basics"),
        ({"relabellings": -1}, "`relabellings` must be"),
        ({"min_sample_cells": 1}, "at least 2"),
        ({"min_cell_counts": 10**6}, "No cell has 1,000,000 counts"),
        ({}, "Only 5 genes"),
    ],
)
def test_bad_input_is_refused_with_its_cause(options, message):
    with pytest.raises(pyvalid.InputError, match=message):
        compare(study(genes=5, cells=20, lab=["x"] * 6, age=[2, 9, 4, 3, 7, 5]), **options)


def test_the_command_writes_a_report_and_annotates_without_jax(tmp_path):
    as_anndata(planted()).write_h5ad(source := tmp_path / "study.h5ad")
    line = ["compare", str(source), "--condition=condition", "--subject=donor", "--reference=B", "--relabellings=0"]
    line += [f"--out={tmp_path / 'out'}", f"--into={source}"]
    code = f"import sys, pyvalid.cli as cli; cli.main({line}, standalone_mode=False); assert 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
    mean = pd.read_csv(tmp_path / "out" / "mean.csv")
    assert list(mean)[:2] == ["gene", "symbol"] and (mean["call"].head(10) == "higher in B").all()
    assert (mean["log2_fold_change"].head(10) < 0).all()
    assert json.loads((tmp_path / "out" / "summary.json").read_text())["called"]["mean"] == 10
    assert {"genes.png", "noise.png", "dispersion.csv", "residual.csv"} <= {
        each.name for each in (tmp_path / "out").iterdir()
    }
    assert (anndata.read_h5ad(source).var["basics_mean_call"] == "higher in B").sum() == 10
    refused = CliRunner().invoke(main, [*line[:4], "--per=2"])
    assert refused.exit_code == 2 and "--per is for a numeric condition" in refused.output


@pytest.mark.long
def test_interferon_genes_that_are_off_without_it_are_called(shared_data):
    result = compare(shared_data / "kang_ifnb_2donors.h5ad", where={"cell_type": "CD14+ Monocytes"})
    assert set(result["mean"].loc[["CCL8", "IFIT1", "CXCL11"], "call"]) == {"higher in stim"}


def test_one_subject_with_cells_of_another_type_makes_no_call():
    """Those cells' markers rise in mean and in over-dispersion together, but in that subject alone."""
    markers, rng = np.arange(30), np.random.default_rng(0)
    counts = study(conditions=[*"AABB"], cells=[600, 600, 100, 600], mean_change=change(120, markers, np.ones(4), -3))
    dense = counts.matrix.toarray()
    dense[markers, -60:] += rng.poisson(30 * dense[markers].mean(axis=1, keepdims=True), (30, 60))
    assert compare(replace(counts, matrix=sparse.csr_array(dense))).tests["called"].tolist() == [0, 0, 0]


def test_a_dropped_level_is_in_a_table_and_groups_that_differ_in_a_slash_are_both_written():
    kinds, levels = ["L2/3"] * 6 + ["L2_3"] * 5, [*"AABBCC", *"AABBC"]
    counts = study(genes=30, cells=30, conditions=levels, kind=kinds)
    result = pyvalid.compare(counts, subject="donor", condition="condition", by="kind", jobs=1)
    assert result.tables["skipped"]["level"].to_dict() == {"L2_3": "C"}
    assert "skipped" in {table.name for table in result.page().parts(Table)}
    assert any(note.startswith("In L2_3: ") and "C has 1" in note for note in result.provenance.notes)
    data = anndata.AnnData(var=pd.DataFrame(index=counts.genes))
    result.annotate(data)
    assert [*data.var.filter(like="mean_prob")] == [f"basics_mean_prob_{end}" for end in ["L2-3_B", "L2-3_C", "L2_3_B"]]
    variable = pyvalid.variable(counts, subject="donor", by="kind", jobs=1)
    variable.annotate(data)
    for kind, label in {"L2/3": "L2_3 (2)", "L2_3": "L2_3"}.items():
        np.testing.assert_array_equal(data.var[f"basics_{label}_mu"], variable[kind].genes["mu"].reindex(counts.genes))
