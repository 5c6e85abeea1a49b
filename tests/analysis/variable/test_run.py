from dataclasses import replace

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import pyvalid
from pyvalid import Counts, InputError
from pyvalid.posterior.missing_counts import names_only
from tests.fits import made_up_fit

QUIET = {"progress": False}


def cells(seed=0, *, genes=200, size=600, change=None):
    """Three donors, whose genes follow a falling trend. ``change(rates, donor, rng)`` may alter the Poisson rates."""
    rng = np.random.default_rng(seed)
    log_mu, epsilon, donor = rng.uniform(-1.5, 2.5, (genes, 1)), 0.5 * rng.normal(size=(genes, 1)), np.arange(size) % 3
    epsilon[:20] = 0
    delta = np.exp(-0.7 - 0.3 * log_mu + epsilon)
    rates = rng.gamma(1 / delta, delta * np.exp(log_mu), (genes, size)) * rng.lognormal(0, 0.2, (1, size))
    if change:
        change(rates, donor, rng)
    table = pd.DataFrame({"donor": donor, "kind": np.repeat(["a", "b/c", "rare"], [size // 2, size // 2 - 4, 4])})
    return Counts.from_arrays(rng.poisson(rates), cell_table=table), epsilon.ravel()


def called(result, rows):
    return int(result.study.genes[rows].isin(result.highly_variable).sum())


@pytest.mark.parametrize("rule", ["counts", "basics"])
def test_false_calls_keep_to_the_efdr(groups, fitted, rule):
    """Each assertion has a false-alarm rate of at most 0.05%."""
    result = pyvalid.variable(fitted[1], rule=rule)
    truth = groups.truth["epsilon"]
    high, low = (
        truth[groups.counts.genes.get_indexer(names)] for names in (result.highly_variable, result.lowly_variable)
    )
    assert min(len(high), len(low)) >= 10
    for false in (high < result.cuts["highly variable"], low > result.cuts["lowly variable"]):
        assert stats.binom.sf(false.sum() - 1, len(false), 0.1) > 5e-4
    assert result.genes.index[0] in result.highly_variable


def test_the_two_rules_agree_where_the_model_is_right(fitted):
    ours, theirs = (pyvalid.variable(fitted[1], rule=rule).genes.sort_index() for rule in ("counts", "basics"))
    for name in ("mu", "delta"):
        assert abs(np.log(ours[name] / theirs[name]).median()) < 0.05
    assert ours["epsilon"].corr(theirs["epsilon"]) > 0.95


@pytest.mark.parametrize("rule", ["counts", "basics"])
def test_the_trend_is_what_epsilon_is_measured_from(fitted, rule):
    result = pyvalid.variable(fitted[1], rule=rule)
    genes, trend = result.genes, np.log(result.trend)
    expected = np.interp(np.log(genes["mu"]), np.log(trend.index), trend["delta"])
    assert np.median(np.abs(np.log(genes["delta"]) - genes["epsilon"] - expected)) < 0.02
    assert (trend["low"] < trend["delta"]).all() and (trend["delta"] < trend["high"]).all()


def test_the_intervals_of_epsilon_hold_the_truth():
    """The false-alarm rate is 0.1%."""
    counts, epsilon = cells(genes=600)
    genes = pyvalid.variable(counts, subject="donor", **QUIET).genes.loc[counts.genes]
    missed = (epsilon < genes["epsilon_low"]) | (epsilon > genes["epsilon_high"])
    assert stats.binom.sf(missed.sum() - 1, len(missed), 0.01) > 1e-3


@pytest.mark.parametrize("fold", [10, 0.1])
def test_a_difference_between_subjects_is_not_variability(fold):
    def shift(rates, donor, rng):
        rates[:20, donor == 0] *= fold

    counts, _ = cells(change=shift)
    within, pooled = (pyvalid.variable(counts, subject=subject, **QUIET) for subject in ("donor", None))
    assert called(within, slice(20)) == 0 < (pooled.genes.loc[counts.genes[:20], "call"] == "withheld").sum()
    between = within.shares["overall", "between_subjects"]
    assert between[:20].median() > 0.1 > 10 * between[20:].median()
    assert "give --subject" in str(pooled) and "3 samples" in str(within)


def test_strays_are_capped_and_a_marker_of_few_cells_is_not():
    def spoil(rates, donor, rng):
        rates[:10, :2] = 100 * rates[:10].mean(axis=1, keepdims=True)
        rates[10:20, :12] = 10 + 30 * rates[10:20].mean(axis=1, keepdims=True)

    result = pyvalid.variable(cells(change=spoil)[0], subject="donor", **QUIET)
    assert (called(result, slice(10)), called(result, slice(10, 20))) == (0, 10)
    strays = result.tables["strays"].loc["gene_1"]
    assert {"cell_1", "cell_2"} <= set(strays["cell"]) and (strays["cap"] < strays["count"]).all()
    assert result.genes.loc["gene_1", "strays"] == len(strays)


def test_the_parts_of_the_variance_add_up_to_that_of_the_counts():
    def shift(rates, donor, rng):
        rates *= rng.lognormal(0, 0.4, (len(rates), 3))[:, donor]

    counts, _ = cells(size=3000, change=shift)
    shares, dense = pyvalid.variable(counts, subject="donor", **QUIET).shares["overall"], counts.matrix.toarray()
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    by_donor = np.array([dense[:, donor::3].mean(axis=1) for donor in range(3)])
    for part, variance in {"shot_noise": dense.mean(axis=1), "between_subjects": by_donor.var(axis=0)}.items():
        assert np.median(shares[part] * dense.var(axis=1) / variance) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("with_counts", [True, False])
def test_no_default_shows_a_technical_share_that_the_prior_has_inflated(with_counts):
    simulation = pyvalid.simulate(genes=40, cells=60, regression=False)
    simulation.truth["theta"][:] = 300.0
    fit = made_up_fit(simulation, 0, draws=100)
    if not with_counts:
        fit = replace(fit, counts=names_only(fit.counts.genes, fit.counts.cells, fit.counts.batch))
    result, theirs = pyvalid.variable(fit), pyvalid.variable(fit, by="share")
    assert result.shares.xs("technical", axis=1, level="part").mean().max() < 0.4
    assert theirs.shares["overall", "technical"].mean() > 0.4 and "inflated" in theirs.page().advice
    assert result.by == ("epsilon" if with_counts else "share-from-nu")
    assert ("lacks the counts" in result.page().advice) != with_counts
    assert result.plot("shares").axes


def test_each_group_has_the_result_that_it_has_alone(tmp_path):
    counts, _ = cells(genes=60, size=200)
    result = pyvalid.variable(counts, subject="donor", by="kind", **QUIET)
    alone = pyvalid.variable(counts, subject="donor", where={"kind": "b/c"}, **QUIET)
    pd.testing.assert_frame_equal(result.genes.query("group == 'b/c'").drop(columns="group"), alone.genes)
    assert "4 cells" in result.skipped["rare"] and "Skipped rare" in str(result)
    anndata.AnnData(var=pd.DataFrame(index=counts.genes)).write_h5ad(path := tmp_path / "data.h5ad")
    result.annotate(path)
    var = anndata.read_h5ad(path).var
    assert set(var.index[var["basics_b_c_highly_variable"]]) == set(alone.highly_variable)
    assert set(var.index[var["highly_variable"]]) == set(result.highly_variable) != set()


def test_rare_and_unmixed_genes_are_not_tested(small):
    def stuck(name, z):
        if name == "epsilon":
            z[:, :, 1] += 30 * np.arange(1, 5)[:, None]
            z[:, :, 2] = np.nan
        return z

    matrix = small.counts.matrix.toarray() + 1
    matrix[0, 1:] = 0
    rare = replace(small, counts=replace(small.counts, matrix=sparse.csr_array(matrix)))
    fit = made_up_fit(rare, 0, draws=100, change=stuck)
    too_few = dict.fromkeys(["gene_2", "gene_3"], "too few effective draws")
    for options, unmixed in [({}, {}), ({"min_ess": 100}, too_few), ({"rule": "basics"}, too_few)]:
        result = pyvalid.variable(fit, **options)
        left_out = result.genes[result.genes["call"] == "not tested"]
        assert left_out["reason"].to_dict() == {"gene_1": "seen in fewer than 2 cells"} | unmixed
        assert left_out["prob_high"].isna().all()
        assert ("has not converged" in result.page().advice) == ("rule" in options)


def test_a_batch_is_not_confused_with_one_whose_name_starts_alike():
    simulation = pyvalid.simulate(genes=5, cells=40, batches=10)
    simulation.truth["s"][simulation.counts.batch == "10"] *= 1e6
    shares = pyvalid.variable(made_up_fit(simulation, 0, draws=20), rule="basics", min_ess=0).shares
    assert shares["batch 10", "shot_noise"].abs().max() < 0.02 < shares["batch 1", "shot_noise"].max()


@pytest.mark.parametrize(("theta", "by"), [(0.01, "share"), (30.0, "share-from-nu")])
def test_basics_rule_does_not_follow_a_theta_that_the_prior_has_inflated(theta, by):
    simulation = pyvalid.simulate(genes=20, regression=False)
    simulation.truth["theta"][:] = theta
    result = pyvalid.variable(made_up_fit(simulation, 0, draws=100), rule="basics")
    assert (result.by, result.trend) == (by, None)
    scope = "overall" if by == "share" else "from nu"
    np.testing.assert_allclose(
        result.genes["biological_share"].sort_index(), result.shares[scope, "biological"].sort_index()
    )
    for options, message in [({"by": "epsilon", "rule": "basics"}, "no regression"), ({"high": 0.7}, "Say what")]:
        with pytest.raises(InputError, match=message):
            pyvalid.variable(result.fit, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "delta"}, "`by` is one of"),
        ({"percentile": 90}, "`percentile` must"),
        ({"by": "share", "high": 60}, "share between 0 and 1"),
        ({"high": -30.0}, "above the high one"),
        ({"high": 1, "low": 0, "percentile": 0.8}, "plays no part"),
        ({"by": "share", "rule": "counts"}, "belongs to BASiCS's rule"),
        ({"min_ess": -1}, "`min_ess` must"),
        ({"subject": "donor"}, "`subject` is for counts"),
    ],
)
def test_bad_options_for_a_fit_are_refused(made_up, options, message):
    with pytest.raises(InputError, match=message):
        pyvalid.variable(made_up, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"rule": "basics"}, "these are counts"), ({"subject": "own"}, "of its own"), ({"by": "own"}, "No group of")],
)
def test_bad_options_for_counts_are_refused(options, message):
    counts, _ = cells(genes=30, size=12)
    with pytest.raises(InputError, match=message):
        pyvalid.variable(
            replace(counts, cell_table=counts.cell_table.drop(columns="donor").assign(own=counts.cells)),
            **options,
            **QUIET,
        )


@pytest.mark.parametrize("genes", [1, 2, 5])
def test_a_few_genes_give_no_confident_nonsense(genes):
    result = pyvalid.variable(cells(genes=genes, size=30)[0], no_filter=True, **QUIET)
    tested = result.genes[result.genes["reason"] != "fewer than 10 counts in all"]
    assert len(tested) and np.isfinite(tested[["mu", "delta", "epsilon", "prob_high"]]).all(axis=None)
    assert result.highly_variable.empty
