"""Conditions that were not handled alike. Nothing else differs, so any call is false unless it was planted."""

from dataclasses import replace

import numpy as np
import pytest

import pyvalid
from pyvalid.analysis.compare.withholding import without_artefacts
from tests.tissues import DESIGN, OF_B, some_patients_cells, tissue, with_ambient, with_counts, with_foreign

QUIET = {"progress": False, "jobs": 1}
OF_A = {"where": {"cell_type": "a"}}


def compare(data, **options):
    return pyvalid.compare(data, relabellings=0, **DESIGN | QUIET | options)


def patients(data):
    return (data.obs["condition"] == "patient").to_numpy()


@pytest.fixture(scope="module")
def doublets():
    data = with_foreign(tissue())
    return data, compare(data, **OF_A)


def test_doublets_make_calls_only_if_they_are_kept(doublets):
    data, result = doublets
    assert result.tests["called"].sum() == 0
    assert len(compare(data, **OF_A, keep_artefacts=True).called("mean")) >= 15


def test_a_comparison_keeps_doublets_that_the_conditions_are_alike_in_and_variable_is_not_misled():
    data = with_foreign(tissue(), everyone=True)
    result = compare(data, **OF_A)
    assert len(result.study.group().members) == 1200
    assert len(result.tables["foreign"]) == pytest.approx(120, abs=4)
    assert result.tests["called"].sum() == 0
    for source, options in [(result.study, {}), (data, {"subject": "donor", **OF_A})]:
        assert len(pyvalid.variable(source, **options, **QUIET).highly_variable.intersection(data.var_names[OF_B])) <= 1


def test_the_first_screen_gives_each_sides_share(doublets):
    data, result = doublets
    shares = data.obs.query("cell_type == 'a'").groupby("donor")["planted"].mean()
    np.testing.assert_allclose(result.handling["foreign"], shares, atol=0.015)
    answer = result.page().answers[0]
    assert (answer.question, answer.word) == ("Were the conditions handled alike?", "no")
    assert "foreign cells" in answer.text
    assert compare(tissue(), **OF_A).page().answers[0].word == "yes"


def test_a_saved_study_marks_the_foreign_cells_and_so_does_variable(doublets, tmp_path):
    data, result = doublets[0].copy(), doublets[1]
    pyvalid.compare(result.study.save(tmp_path / "study.nc"), relabellings=0).annotate(data)
    pyvalid.variable(result.study, progress=False).annotate(data)
    for command in ("compare", "variable"):
        assert (data.obs[f"basics_{command}_foreign"] != data.obs["planted"]).sum() <= 3
    assert data.obs["basics_compare_foreign_kind"].mode()[0] == "doublet with b"
    other = tissue(cells=(2, 2, 2))
    other.obs_names = "other" + other.obs_names
    assert "obs" not in result.annotate(other)


def test_the_labels_of_a_column_that_was_not_asked_for_stay_out_of_the_result(doublets):
    data = doublets[0].copy()
    data.obs["split"] = data.obs["cell_type"] == "a"
    data.obs["cell_type"] = "secret " + data.obs["cell_type"]
    kinds = compare(data, by="split").tables["foreign"]["kind"]
    assert kinds.str.contains("cells with g").all()


def test_ambient_rna_is_allowed_for_and_its_genes_are_named():
    data = with_ambient(tissue())
    counts = data.X.toarray()
    counts[patients(data) & (data.obs["cell_type"] == "a"), 100:105] *= 3
    data = with_counts(data, counts)
    result, planted = compare(data, **OF_A), {f"g{at}" for at in range(100, 105)}
    assert set(result.called("mean").index) == planted
    assert result.called("residual").index.difference(planted).empty
    markers = result["mean"].iloc[OF_B]
    assert (markers["call"] == "withheld").mean() > 0.7
    assert set(markers.query("call == 'withheld'")["reason"]) == {"ambient RNA could explain it"}
    assert "ambient RNA" in result.page().answers[0].text
    assert len(compare(data, **OF_A, keep_artefacts=True).called("mean")) > 30


def test_a_change_that_every_type_shares_is_not_taken_for_ambient_rna():
    data = with_ambient(tissue(), (0.2, 0.2))
    counts = data.X.toarray()
    shared = np.ix_(~patients(data), np.arange(100, 120))
    counts[shared] = np.random.default_rng(0).binomial(counts[shared], 0.25)
    found = compare(with_counts(data, counts), **OF_A)["mean"]["log2_fold_change"]
    assert found.iloc[100:120].median() - found.iloc[120:].median() == pytest.approx(2, abs=0.12)


def test_a_change_in_another_type_that_sheds_more_than_its_share_is_not_called():
    data, genes = tissue(cells=(150, 40, 15)), np.arange(100, 110)
    counts, fragile = data.X.toarray(), (data.obs["cell_type"] == "c").to_numpy()
    counts[np.ix_(patients(data) & fragile, genes)] *= 60
    result = compare(with_ambient(with_counts(data, counts), (0.1, 0.1), shed=1 + 4 * fragile), **OF_A)
    assert result["mean"]["log2_fold_change"].iloc[genes].median() > np.log2(1.5)
    assert result.called("mean").empty


@pytest.mark.parametrize(("low", "call"), [(0.8, "withheld"), (1.2, "higher in patient")])
def test_a_call_is_withheld_if_an_error_in_the_allowance_could_bring_its_interval_to_zero(doublets, low, call):
    """The allowance is 1, so the estimate of 2 would stay beyond the threshold either way."""
    group = doublets[1].group()
    rule = group.thresholds.rule
    (name, change), outcome = *group.design.changes.items(), group.outcomes["residual"]
    diluted = np.zeros_like(group.fit.tally.log_diluted)
    diluted[100] = -1.0 * (np.array(group.design.conditions) == "patient")
    fit = replace(
        group.fit,
        tally=replace(group.fit.tally, log_diluted=diluted),
        handling=replace(group.fit.handling, diluted=diluted, diluted_if_steady=diluted),
    )
    table, gene = outcome.table.copy(), outcome.table.index[fit.fitted[100]]
    table.loc[gene, ["difference", "low", "high", "prob"]] = 2, low, 3, 0.999
    outcome = outcome.of(table, table.index, outcome.quantity, outcome.fold, rule, change.labels)
    found = without_artefacts(outcome, fit, change, fit.evidence(name, change), rule, np.full(len(diluted), "", object))
    assert found.table.loc[gene, "call"] == call


def test_a_profile_stands_in_for_the_other_types():
    data = with_ambient(tissue())
    alone = data[data.obs["cell_type"] == "a"].copy()
    unknown = compare(alone)
    assert len(unknown.called("mean")) > 30
    assert unknown.page().answers[0].word == "unclear"
    assert "--ambient" in unknown.page().answers[0].text
    assert compare(alone, ambient=data.to_df().sum()).called("mean").empty


def test_ambient_rna_is_no_interaction_between_cell_types():
    result = compare(with_ambient(tissue(cells=(60, 40, 40))), interaction="cell_type")
    assert not result.tables["interaction-mean"]["call"].str.startswith("higher").any()
    assert result.handling["ambient"].notna().all()


def test_an_unseen_source_is_marked_and_its_haemoglobins_are_withheld():
    data, rng = tissue(), np.random.default_rng(0)
    counts = data.X.toarray()
    size = patients(data) * counts.sum(axis=1) / counts.sum(axis=1).mean()
    counts[:, -4] += rng.poisson(0.2 * size)
    counts[:, -3:] += rng.poisson(
        6 * size[:, None] * np.column_stack([np.ones((len(size), 2)), rng.exponential(size=len(size))])
    )
    data = with_counts(data, counts)
    data.var_names = [*data.var_names[:-4], "Gata1", "Hbb-y", "Alb", "Xist"]
    result = compare(data, **OF_A)
    table = result["mean"].iloc[-4:]
    assert "red cells" in result.page().answers[0].text
    assert table["call"].tolist() == ["higher in patient", "withheld", "higher in patient", "higher in patient"]
    assert table["reason"].str.contains("ambient").tolist() == [True, True, True, False]


def test_rare_responders_are_called():
    data = tissue()
    state, counts = some_patients_cells(data, 0.03), data.X.toarray()
    counts[state, 100:110] += np.random.default_rng(0).poisson(150 * counts[:, 100:110].mean(axis=0), (state.sum(), 10))
    assert set(compare(with_counts(data, counts), **OF_A).called("mean").index) == set(data.var_names[100:110])


def test_two_equal_groups_of_genes_leave_the_offset_in_doubt():
    data = tissue(cells=(60, 0, 0))
    counts = data.X.toarray()
    assert "not clear which genes" not in compare(data).page().advice
    counts[patients(data), ::2] *= 3
    assert "not clear which genes" in compare(with_counts(data, counts)).page().advice


def test_the_plain_program_and_the_simulator_have_the_ambient_terms():
    from pyvalid.study.joint.model import MultiSample
    from pyvalid.study.joint.plain import constants
    from pyvalid.study.joint.resolved import Resolved

    group = compare(with_ambient(tissue()), **OF_A).study.group()
    fixed = Resolved.of(group.tally, group.design, group.priors)
    draws = [
        MultiSample(subject="donor", resolved=fixed).draw_prior(None, np.random.default_rng(at)) for at in range(20)
    ]
    log_mean = fixed.level[:, None] + fixed.log_kept
    stated = np.asarray(constants(fixed).expected_log_delta(log_mean, np.zeros(len(log_mean))))
    for log_delta in (stated, np.mean([np.log(each["delta"]) for each in draws], axis=0)):
        assert (log_delta[OF_B, 4:] - log_delta[OF_B, :4]).mean() < -1


def test_variable_refuses_reads_but_not_molecules():
    data = tissue(cells=(60, 0, 0))
    reads = with_counts(data, np.random.default_rng(0).poisson(20 * data.X.toarray()))
    assert len(pyvalid.variable(data, subject="donor", **QUIET).genes)
    with pytest.raises(pyvalid.InputError, match=r"without UMIs.*`compare`"):
        pyvalid.variable(reads, subject="donor", **QUIET)
    ranked = pyvalid.variable(reads, subject="donor", rank_reads=True, **QUIET)
    assert any("without UMIs" in note for note in ranked.provenance.notes)


def test_check_calls_does_not_pass_conditions_that_were_not_handled_alike(doublets):
    options = {"sims": 2, "splits": 0, "plan": False, "genes": 100}
    checked = pyvalid.check_calls(doublets[0], **DESIGN, **OF_A, **QUIET, **options)
    assert checked.page().answers[0].word == "no"
    assert not checked.trials.counts.cells.isin(doublets[1].tables["foreign"].index).any()
    checked.blocks["verdict"] = "pass"
    assert checked.verdict == "inconclusive"
    assert "cannot see" in checked.advice
    assert "Use the calls" not in checked.advice


def test_few_cells_on_one_side_do_not_make_the_most_variable_genes_seem_steadier_there():
    data, rng = tissue(cells=(400, 0, 0)), np.random.default_rng(0)
    delta = np.where(np.arange(data.n_vars) < 40, 12, 0.5)
    mu = np.where(delta > 1, 0.2, rng.lognormal(-1, 1, data.n_vars))
    data = with_counts(data, rng.poisson(mu * rng.gamma(1 / delta, delta, data.shape)))
    few = data[~patients(data) | (data.obs.groupby("donor").cumcount() < 25)].copy()
    result = compare(few)
    assert "so few cells" in result.page().answers[0].text
    assert abs(result["residual"]["difference"].iloc[:40].mean()) < 0.2
