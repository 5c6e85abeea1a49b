from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import sparse, stats

import pyvalid
from pyvalid import InputError
from pyvalid.analysis.differential.planted import CONDITIONS
from pyvalid.cli import main
from pyvalid.posterior.missing_counts import names_only
from tests.fits import made_up_fit
from tests.subjects import change, study

BASICS = {"change_prior": "basics"}


def altered(simulation, genes=None, **factors):
    """The same experiment on other cells, with some of the genes, and true values times ``factors``."""
    genes = np.arange(len(simulation.counts.genes)) if genes is None else genes
    truth = {name: value * factors.get(name, 1) for name, value in simulation.truth.items()}
    truth |= {name: truth[name][genes] for name in ("mu", "delta", "epsilon") if name in truth}
    counts = replace(simulation.counts.select(genes=genes), cells="other " + simulation.counts.cells)
    return replace(simulation, truth=truth, counts=counts)


@pytest.mark.parametrize(("test", "column"), [("mean", "mean_fold"), ("residual", "dispersion_fold")])
def test_planted_changes_are_found_with_few_false_calls(groups, fitted, test, column):
    """The false-alarm rate is at most 0.05% for each test."""
    result = pyvalid.differential(*fitted)
    assert result.labels == CONDITIONS[::-1]
    called = result.called(test)
    truth = np.log(groups.changes.loc[called.index, column])
    right = np.where(called["call"] == "higher in treated", truth > 0, truth < 0)
    assert right.sum() >= 10
    assert stats.binom.sf((~right).sum() - 1, len(right), 0.05) > 5e-4


def test_genes_are_aligned_by_name_across_fits_of_any_shape(small):
    factor = np.full(40, 5.0)
    factor[7] *= 20
    first = made_up_fit(altered(small, np.arange(39), mu=factor), 1, chains=1, draws=333)
    second = made_up_fit(altered(small, np.arange(39, 0, -1)), 2, chains=3, draws=200)
    result = pyvalid.differential(first, second, labels=("a", "b"), **BASICS)
    assert result.offset == pytest.approx(5, rel=0.02)
    assert result.called("mean")["call"].to_dict() == {"gene_8": "higher in a"}
    assert result["mean"].loc["gene_8", "log2_fold_change"] == pytest.approx(np.log2(20), abs=0.1)
    reasons = result["dispersion"]["reason"]
    assert reasons[["gene_1", "gene_8", "gene_40"]].tolist() == [
        "not in the fit of b",
        "its mean differs",
        "not in the fit of a",
    ]
    for test in result.outcomes:
        table = result[test]
        assert (table["call"] == "not tested").equals(table["reason"] != "")
        assert table["prob"].isna().equals(table["reason"] != "")


def test_swapping_the_groups_mirrors_the_result(fitted):
    forward, backward = pyvalid.differential(*fitted), pyvalid.differential(*fitted[::-1])
    assert forward.offset * backward.offset == pytest.approx(1)
    for test in forward.outcomes:
        assert forward[test]["call"].equals(backward[test]["call"])


def test_a_change_in_the_few_high_genes_does_not_move_the_offset():
    """As in droplet data, where the genes with a mean of 1 are mostly ribosomal."""
    simulation = pyvalid.simulate(genes=200, cells=400, spikes=0, priors={"mu_mu": -1.5})
    high = simulation.truth["mu"] > 0.7
    fits = made_up_fit(altered(simulation, mu=np.where(high, 3, 1)), 1, draws=50), made_up_fit(simulation, 2, draws=50)
    assert pyvalid.differential(*fits).offset == pytest.approx(1, abs=0.03)
    theirs = pyvalid.differential(*fits, offset="basics")
    assert theirs.offset > 2
    assert "Try --offset ratios" in theirs.page().advice


def test_shallow_data_have_an_offset_where_basics_has_none():
    simulation = pyvalid.simulate(genes=30, cells=60, spikes=0, priors={"mu_mu": -3.0, "s2_mu": 0.2})
    fits = made_up_fit(altered(simulation, mu=2), 1, draws=50), made_up_fit(simulation, 2, draws=50)
    with pytest.raises(InputError, match=r"genes have 10 counts.*change_prior"):
        pyvalid.differential(*fits)
    result = pyvalid.differential(*fits, **BASICS)
    assert result.offset == pytest.approx(2, rel=0.05)
    assert result.plot("offset").axes
    for offset, message in [("basics", "mean of 1"), ("none", "scale of mu is arbitrary")]:
        with pytest.raises(InputError, match=message):
            pyvalid.differential(*fits, offset=offset)


def test_without_an_offset_a_global_change_is_called(small, made_up):
    result = pyvalid.differential(made_up_fit(altered(small, mu=8), 1, draws=100), made_up, offset="none", **BASICS)
    assert (result["mean"]["call"] == "higher in first").all()
    # The same counts from cells that were captured an eighth as well hold eight times the molecules.
    richer = made_up_fit(altered(small, mu=8, nu=1 / 8), 1, draws=100)
    tables = {offset: pyvalid.differential(richer, made_up, offset=offset)["mean"] for offset in ("none", "ratios")}
    assert (tables["none"]["call"] == "higher in first").mean() > 0.9 and "higher in first" not in {
        *tables["ratios"]["call"]
    }
    for table in tables.values():
        assert np.median(table["second"] / small.truth["mu"]) == pytest.approx(1, abs=0.15)


def test_genes_with_too_few_counts_have_their_reason(small):
    matrix = small.counts.matrix.toarray() + 1
    matrix[0], matrix[1, 1:], matrix[2] = 0, 0, 3
    rare = replace(small, counts=replace(small.counts, matrix=sparse.csr_array(matrix)))
    genes = pyvalid.differential(
        made_up_fit(rare, 1, draws=100), made_up_fit(altered(rare), 2, draws=100), **BASICS
    ).genes
    assert genes["mean_reason"].iloc[:3].tolist() == ["no counts in either group", "", ""]
    assert genes["residual_reason"].iloc[:3].tolist() == ["seen in fewer than 2 cells"] * 2 + [""]


def fits_of(counts, batch="donor"):
    """A fit of each condition, B first, through the usual filter. The default calls do not look at the draws."""
    fits = []
    for condition in "BA":
        own = pyvalid.filter_counts(pyvalid.read_counts(counts, where={"condition": condition}, batch=batch)).counts
        like = pyvalid.simulate(genes=len(own.genes), cells=len(own.cells), spikes=0, batches=len(own.batches))
        fits.append(made_up_fit(replace(like, counts=own), 0, draws=5))
    return fits


IN_B = np.arange(6) >= 3


def test_one_subject_makes_no_call_unless_batches_are_ignored():
    counts = study(mean_change=change(120, range(20), np.arange(6) == 5, np.log(10)))
    replicated, alone = (pyvalid.differential(*fits_of(counts, batch)) for batch in ("donor", None))
    assert replicated.tests.loc[["dispersion", "residual"], "called"].sum() == 0
    assert len(alone.called("mean")) >= 20 > 2 * len(replicated.called("mean"))
    assert "3 in B and 3 in A" in str(replicated) and "two samples" not in replicated.page().headline
    assert "between these two samples" in alone.page().headline


def test_stray_counts_make_no_change_in_variability():
    counts = study(mean_change=-1.0)
    matrix = counts.matrix.toarray()
    for gene, row in enumerate(matrix[:20]):
        row[310 + gene :: 100] = 10 * (1 + row.max())
    result = pyvalid.differential(*fits_of(replace(counts, matrix=sparse.csr_array(matrix))))
    assert result.tests["called"].drop("mean").sum() == 0
    assert set(result.called("mean").index) <= set(counts.genes[:20])  # Every subject of B has them, so the means rise.
    assert {"B: cell_311", "B: cell_411", "B: cell_511"} <= set(result.tables["strays"].loc["gene_1", "cell"])


def test_a_gene_that_one_filter_removed_is_tested_for_its_mean(tmp_path):
    counts = study(mean_change=change(120, [0], ~IN_B, -30) + change(120, [1], IN_B, -30))
    on, off = fits_of(replace(counts, gene_table=pd.DataFrame({"symbol": counts.genes.str.upper()}, counts.genes)))
    assert "gene_1" not in off.counts.genes
    result = pyvalid.differential(on, off.save(tmp_path / "off.nc"))
    found = result.called("mean")[["symbol", "call"]].sort_index().to_numpy().tolist()
    assert found == [["GENE_1", "higher in B"], ["GENE_2", "higher in A"]]
    assert result["residual"].loc["gene_1", "reason"] == "seen in fewer than 2 cells"
    # A fit that was saved without what its filter removed cannot tell an absent gene from a silent one.
    older = pyvalid.differential(on, replace(off, counts=replace(off.counts, filtered_out=None)))
    assert older["mean"].loc["gene_1", "reason"] == "not in the fit of A" and "switched off" in older.page().advice


def test_the_advice_names_a_change_in_the_noise_of_all_genes():
    result = pyvalid.differential(*fits_of(study(dispersion_change=change(120, range(120), IN_B, np.log(3)))))
    assert result.noise == pytest.approx(3, rel=0.2)
    assert len(result.called("dispersion")) > 60 and len(result.called("residual")) < 3
    assert "all genes at once" in result.page().advice and "from residual.csv" not in result.page().advice
    assert result.plot_gene("gene_1").axes and result.plot("genes").axes


def test_basics_rule_names_it_too(small, made_up):
    result = pyvalid.differential(made_up_fit(altered(small, delta=3), 1, draws=100), made_up, **BASICS)
    assert "all genes at once" in result.page().advice and "from residual.csv" not in result.page().advice


def test_a_chain_without_counts_is_tested_by_basics_rule(small, made_up):
    fits = made_up_fit(altered(small, delta=np.repeat([9, 1], [5, 35])), 1, draws=100), made_up
    bare = [replace(fit, counts=names_only(fit.counts.genes, fit.counts.cells, fit.counts.batch)) for fit in fits]
    result, whole = pyvalid.differential(*bare), pyvalid.differential(*fits, **BASICS)
    pd.testing.assert_frame_equal(result.called("dispersion"), whole.called("dispersion"))
    assert len(result.called("dispersion")) == 5
    assert "BASiCS's rule" in result.page().headline and "lacks the counts" in result.page().advice
    with pytest.raises(InputError, match="needs the counts"):
        pyvalid.differential(*bare, change_prior="learned")


def test_no_gene_is_called_from_chains_that_are_too_short(small, tmp_path):
    result = pyvalid.differential(
        made_up_fit(altered(small, delta=9), 1, draws=5), made_up_fit(small, 2, draws=5), **BASICS
    )
    assert set(result["mean"]["reason"]) == {"too few effective draws"}
    assert result.tests["called"].sum() == 0
    assert "has not converged" in result.save(tmp_path / "out").read_text()


def test_chosen_genes_keep_their_probabilities_and_unknown_ones_are_listed(fitted, tmp_path):
    (tmp_path / "genes.txt").write_bytes(b"\xef\xbb\xbfgene_1\r\n\r\ngene_2 \r\nNanog\r\n")
    everything, chosen = (
        pyvalid.differential(*fitted, genes=genes)["mean"] for genes in (None, tmp_path / "genes.txt")
    )
    pd.testing.assert_series_equal(chosen["prob"].dropna(), everything["prob"].iloc[:2])
    assert chosen.loc[["gene_3", "Nanog"], "reason"].tolist() == ["not among the chosen genes", "in neither fit"]


def test_shared_cells_are_told_from_shared_names(small, made_up):
    assert "30 cells in common" in pyvalid.differential(made_up, made_up).page().advice
    namesakes = made_up_fit(pyvalid.simulate(genes=40, cells=30, seed=3), 1, draws=100)
    assert "in common" not in pyvalid.differential(made_up, namesakes).page().advice


def test_fits_that_cannot_be_compared_are_refused(small, made_up):
    renamed = replace(small, counts=replace(small.counts, genes=small.counts.genes.str.upper()))
    plain = pyvalid.simulate(genes=40, regression=False)
    for other, message in [(renamed, "no gene in common.*'gene_1'.*'GENE_1'"), (plain, "Only one of the fits")]:
        with pytest.raises(InputError, match=message):
            pyvalid.differential(made_up, made_up_fit(other, 1, draws=5))


@pytest.mark.parametrize(
    "options",
    [{"mean_fold": 0.58}, {"offset": "mean"}, {"change_prior": "flat"}, {"labels": ("a", "a")}, {"genes": ["Nanog"]}],
)
def test_bad_options_are_refused(made_up, options):
    with pytest.raises(InputError, match=next(iter(options))):
        pyvalid.differential(made_up, made_up, **options)


def test_genes_may_be_chosen_by_symbol():
    counts = study(genes=20, cells=20)
    table = pd.DataFrame({"symbol": [f"S{number // 2}" for number in range(20)]}, counts.genes)
    result = pyvalid.differential(*fits_of(replace(counts, gene_table=table)), genes=["S1", "gene_9", "Nanog"])
    reasons = result["mean"]["reason"]
    assert reasons.index[reasons == ""].tolist() == ["gene_3", "gene_4", "gene_9"]
    assert reasons.index[reasons == "in neither fit"].tolist() == ["Nanog"]


def test_a_saved_study_gives_the_same_calls_and_takes_a_new_threshold(tmp_path, monkeypatch):
    def run(line):
        return CliRunner().invoke(main, ["differential", *line.split()], catch_exceptions=False)

    monkeypatch.chdir(tmp_path)
    fits = fits_of(study(mean_change=change(120, range(10), IN_B, np.log(4))), "donor")
    for fit, name in zip(fits, "BA", strict=True):
        fit.save(f"{name}.nc")
    assert run("B.nc A.nc --save study.nc --out fits").exit_code == run("study.nc --out again").exit_code == 0
    first, again = (pd.read_csv(f"{out}/mean.csv", index_col="gene").sort_index() for out in ("fits", "again"))
    same = ["log2_fold_change", "low", "high", "prob", "call"]
    pd.testing.assert_frame_equal(first[same], again[same])
    assert (first["call"] == "higher in B").sum() >= 10
    assert pyvalid.differential("study.nc", mean_fold=20).called("mean").empty
    assert "differential" in pyvalid.load_study("study.nc").provenance.command

    refused = {
        "B.nc": "Give two fits",
        "absent.nc": "no file absent.nc",
        "study.nc A.nc": "already holds both groups",
        "study.nc --offset none": "--offset is for two fits",
        "B.nc A.nc --change-prior basics --min-ess 0 --save other.nc": "no study to save",
    }
    assert [line for line, message in refused.items() if message not in run(line).output] == []


def test_an_empty_list_says_what_it_could_have_missed():
    result = pyvalid.differential(*fits_of(study(), "donor"))
    assert result.called("residual").empty and "could have been missed" in result.page().advice
