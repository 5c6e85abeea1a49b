import re
from dataclasses import replace

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import sparse, special, stats

import pyvalid
from pyvalid.checks.ppc.misfit import Misfit, _scores
from pyvalid.checks.ppc.waic import WaicComparison
from pyvalid.data.counts import Counts
from pyvalid.engines.settings import Settings
from pyvalid.models.simulation import Simulation
from pyvalid.posterior.fit import Fit
from pyvalid.posterior.missing_counts import MissingCounts
from pyvalid.support.errors import InputError
from tests.conjugate import QUIET, GammaPoisson, as_fit, design, exact


def fitted(seed=0, spoil=lambda counts, rng: counts, model=None, **faults):
    rng, model = np.random.default_rng(seed), model or GammaPoisson()
    counts = Simulation.draw(model, design(60, 40), rng).counts
    counts = replace(counts, matrix=sparse.csr_array(spoil(counts.matrix.toarray(), rng)))
    return exact(model, counts, Settings(seed=seed, chains=2, draws=200), **faults)


def check(fit, **options):
    return pyvalid.ppc(fit, **{"draws": 100, "false_alarm": 1e-3, **QUIET} | options)


def test_a_right_model_passes_and_its_tables_hold_the_data(tmp_path):
    fit = fitted()
    result, counts = check(fit, entries=[("gene_2", "cell_3")]), fit.counts.matrix.toarray()
    assert result.verdict == "pass"
    for unit, axis in {"gene": 1, "cell": 0}.items():
        expected = [counts.mean(axis), counts.var(axis), (counts == 0).mean(axis), counts.max(axis)]
        np.testing.assert_allclose(result.table(unit)[["mean", "variance", "zeros", "maximum"]].T, expected, atol=1e-12)
    assert result.predictions.entries[0] == counts[1, 2]
    assert result.predictions.frequencies[0, 0] == (counts == 0).sum()
    assert stats.chisquare(result.predictions.pit * counts.size / 20).pvalue > 1e-3
    assert result.save(tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("spoil", "statistic", "side"),
    [
        (lambda counts, rng: counts * (rng.random(counts.shape) > 0.15), "gene_zeros", "higher"),
        (lambda counts, rng: np.minimum(counts, 6), "gene_variance", "lower"),
    ],
)
def test_a_wrong_model_fails(spoil, statistic, side):
    row = check(fitted(spoil=spoil)).blocks.loc[statistic]
    assert (row["verdict"], row["reading"]) == ("fail", f"{side} than predicted")


def test_a_doublet_heads_the_misfits():
    result = check(fitted(spoil=lambda counts, rng: counts * (1 + (np.arange(40) == 3))))
    worst = result.misfits.iloc[0]
    assert (result.blocks.loc["cell_mean", "verdict"], worst["name"], worst["statistic"]) == ("fail", "cell_4", "mean")
    assert worst["observed"] / worst["predicted"] == pytest.approx(2, rel=0.2)


def test_one_bursting_gene_heads_the_misfits():
    def burst(counts, rng):
        counts[7] = 12 * (np.arange(40) % 2)
        return counts

    result = check(fitted(spoil=burst))
    assert result.verdict == "fail"
    assert result.misfits.loc[0, "name"] == "gene_8"
    assert "starting with 'gene_8'" in result.advice


def test_the_report_has_one_number_of_misfit_genes_and_a_menu():
    def cap(counts, rng):
        counts[:12] = counts[:12].mean(axis=1, keepdims=True).round()
        return counts

    page = (result := check(fitted(spoil=cap))).page()
    number = result.table("gene")["misfit"].sum()
    assert number > 0 and re.findall(r"(\d+) of \d+ genes", str(page)) == [str(number)]
    assert page.summary["misfit_genes"] == number and len(page.sections) > 4


def test_the_headline_counts_each_side_even_if_one_side_is_further_off():
    def resize(counts, rng):
        counts[:, :4] *= 2
        counts[:, 4:7] //= 6
        return counts

    result = check(fitted(spoil=resize))
    row = result.blocks.loc["cell_mean"]
    listed = result.misfits.query("statistic == 'mean' and kind == 'cell'").set_index("name")["z"]
    assert np.sign(listed[result.fit.counts.cells[:7]]).tolist() == [1] * 4 + [-1] * 3
    assert (row["reading"], row["too_high"]) == ("both higher and lower than predicted", (listed > 0).sum())
    assert row["fold"] == pytest.approx(2, rel=0.2)
    assert f"too high in {(listed > 0).sum()} and too low in {(listed < 0).sum()}" in result.headline


def test_spike_ins_that_the_model_ignores_are_not_judged():
    fit = fitted()
    counts = Counts.from_arrays(fit.counts.matrix, spike_counts=np.arange(80).reshape(2, 40), molecules=[5, 50])
    assert "spike" not in check(replace(fit, counts=counts)).units


@pytest.mark.parametrize("shape", [(1, 5), (2, 2), (3, 3)])
def test_tiny_data_with_no_counts_to_speak_of_are_checked(shape):
    result = check(exact(GammaPoisson(0.5, 50.0), design(*shape), Settings(chains=2, draws=200)))
    assert set(result.blocks["verdict"].drop("gene_dependence", errors="ignore")) == {"pass"}
    assert ("too few or too noisy" if min(shape) > 2 else "as the model predicts") in repr(result)


@pytest.mark.parametrize("command", [pyvalid.ppc, pyvalid.sensitivity])
def test_a_fit_with_no_counts_is_refused(command):
    fit = fitted()
    bare = replace(fit, counts=MissingCounts(fit.counts.genes, fit.counts.select(genes=np.arange(0))))
    with pytest.raises(InputError, match=f"{command.__name__} needs the counts"):
        command(bare)


def poisson_genes(data):
    with numpyro.plate("gene", len(data["counts"])):
        mu = numpyro.sample("mu", dist.Gamma(4.0, 1.0))
    numpyro.sample("counts", dist.Poisson(mu[:, None]), obs=data["counts"])


def test_a_users_numpyro_model_is_compared_like_any_other():
    fit = fitted()
    own = as_fit({"mu": fit.flat("mu")}, pyvalid.NumPyroModel(poisson_genes).resolve(fit.counts), fit.counts)
    genes = check(own, compare=fit, draws=24).comparison.genes
    np.testing.assert_allclose(genes["first"], genes["second"], rtol=1e-6)


def test_among_a_few_spike_ins_one_mild_outlier_is_no_less_likely_than_chance_makes_it():
    """These replicates happen to have no z beyond 2, so by them alone any excess would be impossible."""
    roots = np.random.default_rng(0).uniform(0.9, 1.1, (101, 10))
    roots[0, 0] = 1.18
    misfit = Misfit.of("scatter", roots**3, 50)
    assert 1 - (1 - 2 * stats.norm.sf(misfit.z[0])) ** 10 < misfit.p_value < 0.1


def test_a_replicate_is_scored_without_itself():
    values = np.random.default_rng(0).normal(size=(9, 3))
    others = np.delete(values[1:], 3, axis=0)
    np.testing.assert_allclose(_scores(values, 0)[4], (values[4] - others.mean(0)) / others.std(0, ddof=1))


def test_threads_do_not_change_the_result():
    assert check(fitted(), jobs=1).table("gene").equals(check(fitted(), jobs=3).table("gene"))


def test_chains_that_disagree_are_inconclusive():
    fit = fitted()
    apart = as_fit({"mu": fit.flat("mu") * np.array([0.8, 1.2])[:, None, None]}, fit.model, fit.counts)
    assert check(apart).verdict == "inconclusive"


@pytest.mark.parametrize("width", [np.nan, 0])
def test_one_missing_or_stuck_gene_withholds_a_pass(width):
    assert "pass" not in set(check(fitted(width=np.where(np.arange(60) == 4, width, 1))).blocks["verdict"])


def test_divergences_withhold_a_pass():
    fit = fitted()
    run = replace(fit.run, details={"divergences": 9})
    assert check(Fit.from_arrays({"mu": fit.flat("mu")}, fit.model, fit.counts, run)).verdict == "inconclusive"


def test_counts_that_would_not_fit_in_memory_are_refused():
    counts = Counts.from_arrays(sparse.csr_array((300_000, 300_000), dtype=int))
    with pytest.raises(InputError, match="GB of memory"):
        check(replace(fitted(), counts=counts))


def test_comparison_is_waic_and_prefers_the_better_fit():
    fit = fitted()
    comparison = check(fit, compare=fitted(shift=3.0), draws=400).comparison
    mass = stats.poisson.logpmf(fit.counts.matrix.toarray(), fit.flat("mu").reshape(400, 60, 1))
    waic = (special.logsumexp(mass, axis=0) - np.log(400) - mass.var(axis=0, ddof=1)).sum(axis=1)
    np.testing.assert_allclose(comparison.genes["first"], waic, rtol=1e-6)
    assert str(comparison).startswith("The first fit predicts these counts better")


@pytest.mark.parametrize("differences", [[500.0], [1.0, -1.0, np.nan]])
def test_a_difference_with_no_standard_error_is_not_called_a_tie(differences):
    assert "cannot be compared" in str(WaicComparison(("a", "b"), pd.DataFrame({"difference": differences})))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"draws": 3}, "`draws`"), ({"entries": [("Actb", "cell_1")]}, "no gene called 'Actb'"), ({"seed": -1}, "seed")],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        check(fitted(), **options)


def test_fits_of_other_data_are_not_compared():
    with pytest.raises(InputError, match="different data"):
        check(fitted(0), compare=fitted(1))


@pytest.mark.long
@pytest.mark.parametrize("draws", [24, 400])
@pytest.mark.parametrize("model", [GammaPoisson(), GammaPoisson(0.5, 2.0)], ids=["high counts", "mostly zeros"])
def test_false_alarms_are_within_the_stated_rate(model, draws):
    verdicts = [
        check(fitted(seed, model=model), draws=draws, seed=seed, false_alarm=0.01).verdict for seed in range(1, 201)
    ]
    print(verdicts.count("fail"), "of 200 fail at a stated 1%")
    assert verdicts.count("fail") <= stats.binom.isf(1e-3, 200, 0.01)
