"""Each question says yes of a sound study, and no of one with a planted fault."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import pyvalid
from pyvalid.checks.lists import basics, misfit, nuts, planted, priors, sampling
from pyvalid.checks.lists.gene_list import GeneList
from pyvalid.checks.lists.reweighting import reweighted
from pyvalid.study.inference import estimates
from tests import subjects
from tests.checks.lists.conftest import DESIGN, GENES, IN_B, counts_of
from tests.subjects import change


def silently(done, total, note=""):
    pass


def rng():
    return np.random.default_rng(0)


def lists_of(study, **options):
    return [*GeneList.all_of(pyvalid.compare(study, **options))]


def with_group(study, **fields):
    return replace(study, groups={name: replace(group, **fields) for name, group in study.groups.items()})


def with_marginals(study, alter, tests=("mean", "dispersion", "residual")):
    found = study.group().estimates
    changes = {
        name: {test: alter(each) if test in tests else each for test, each in marginals.items()}
        for name, marginals in found.changes.items()
    }
    return with_group(study, estimates=replace(found, changes=changes))


def too_sure(marginal, by=1.5):
    return replace(marginal, sd=marginal.sd / by)


@pytest.fixture(scope="module")
def against_nuts(sound):
    """NUTS does not read the marginals, so one run of it serves every fault in them."""
    chosen, runs, sample = nuts.choose(lists_of(sound), 9, rng()), [], sampling.sample_genes
    tilts = nuts.tilted(lists_of(sound), chosen, 3)

    def once(*arguments):
        runs.extend([] if runs else sample(*arguments))
        return runs

    def ask(study):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(nuts, "choose", lambda *_: chosen)
            patch.setattr(nuts, "tilted", lambda *_: tilts)
            patch.setattr(sampling, "sample_genes", once)
            return nuts.ask(study, lists_of(study), rng(), silently)

    return ask


def test_a_sound_study_agrees_with_nuts_and_with_the_plain_program(sound, against_nuts):
    found = against_nuts(sound)
    assert found.verdict == "pass" and set(found.details["chosen"]) == {"top call", "borderline", "at random"}
    assert found.details["plain_gap"].max() < 0.01


def test_nuts_finds_the_one_list_that_is_too_sure(sound, against_nuts):
    rows = against_nuts(with_marginals(sound, too_sure, ["residual"])).rows
    assert rows["verdict"].to_dict() == {"mean": "pass", "dispersion": "pass", "residual": "fail"}
    assert rows.at["residual", "reading"] == "intervals are too narrow"


def test_nuts_finds_marginals_that_were_shuffled_among_the_genes(sound, against_nuts):
    found = against_nuts(with_marginals(sound, lambda each: each.select(rng().permutation(GENES))))
    assert set(found.rows["verdict"]) == {"fail"}


@pytest.mark.long
def test_a_tilted_chain_finds_calls_that_rest_on_too_thin_a_tail(monkeypatch):
    """Only the density beyond 2.5 sds is wrong, so estimates and intervals hardly move."""
    counts = subjects.study(
        genes=400, conditions=[*"AAABBB"], mean_sd=0.4, mean_change=change(400, range(3), [0, 0, 0, 1, 1, 1], 1.7)
    )
    fitted = pyvalid.fit_study(counts, **DESIGN)

    def thin(each):
        far = np.maximum(np.abs(each.points - each.centre[:, None]) / each.sd[:, None] - 2.5, 0)
        return replace(each, log_density=each.log_density - 6 * far)

    monkeypatch.setattr(nuts, "_GENES", (12, 12))
    faulty = with_marginals(fitted, thin, ["mean"])
    rows = [nuts.ask(each, lists_of(each), rng(), silently).rows for each in (fitted, faulty)]
    assert [each.at["mean", "reading"] for each in rows] == ["they agree", "a call is less sure than it says"]


def test_the_plain_program_finds_a_tally_that_is_not_of_the_counts(sound, against_nuts):
    subset = sound.group().subset
    found = against_nuts(with_group(sound, subset=replace(subset, counts=subset.counts[:, ::-1])))
    assert set(found.rows["reading"]) == {"the counts give another likelihood"}


@pytest.mark.parametrize("change_prior", ["learned", "basics"])
def test_other_posteriors_are_weighed_as_the_lists_own_were(sound, change_prior):
    genes = np.arange(0, 60, 3)
    for each in lists_of(sound, change_prior=change_prior):
        tested = genes[~np.isnan(each.prob[genes])]
        marginal = each.evidence.marginal.select(tested)
        assert each.prob_of(marginal, tested) == pytest.approx(each.prob[tested], abs=1e-6)
        draws = marginal.quantiles((np.arange(20_000) + 0.5) / 20_000)
        weighed = [reweighted(each, gene, values)[0] for gene, values in zip(tested, draws, strict=True)]
        assert weighed == pytest.approx(each.prob[tested], abs=0.02)


@pytest.mark.basics
@pytest.mark.long
def test_basics_agrees_until_the_samples_estimates_are_shuffled_or_scaled(sound):
    found = sound.group().estimates
    faults = {
        "mu": replace(found, mean=found.mean._replace(own=found.mean.own[::-1])),
        "delta": replace(found, dispersion=found.dispersion._replace(own=found.dispersion.own + np.log(2))),
    }
    assert basics.ask(sound, sound.group(), rng(), False).verdict == "pass"
    for name, faulty in faults.items():
        finding = basics.ask(sound, replace(sound.group(), estimates=faulty), rng(), False)
        assert [*finding.with_verdict("fail").index] == [name]


def fit_of(study):
    return misfit.ask(lists_of(study), study.genes, rng())


def test_the_model_describes_sound_counts_but_not_those_of_two_kinds_of_cell(sound):
    assert fit_of(sound)[0].verdict == "pass"
    counts = counts_of(depth=5)
    mixed = replace(
        counts, matrix=sparse.csr_array(counts.matrix.toarray() * (rng().random(counts.matrix.shape) < 0.6))
    )
    assert [*fit_of(pyvalid.fit_study(mixed, **DESIGN))[0].with_verdict("fail").index] == [misfit.SHAPE]


def test_a_sample_of_another_tissue_stands_apart():
    other = np.outer(rng().normal(0, 1, GENES), np.arange(8) == 2)
    finding, samples = fit_of(pyvalid.fit_study(counts_of(mean_change=other), **DESIGN))
    assert [*finding.with_verdict("fail").index] == [misfit.SAMPLES] and samples["mean_scatter"].idxmax() == "s2"


def test_one_odd_sample_among_sixty_is_named_but_is_no_fault():
    other = np.outer(rng().normal(0, 0.6, 40), np.arange(60) == 2)
    counts = subjects.study(genes=40, cells=20, conditions=[*"AB"] * 30, mean_change=other, depth=3)
    finding, samples = fit_of(pyvalid.fit_study(counts, **DESIGN))
    assert finding.verdict == "pass" and samples.at["s2", "mean_scatter"] > misfit.MOST_SCATTER


def test_calls_hold_unless_they_rest_on_a_prior_that_makes_subjects_alike(sound):
    assert priors.ask(lists_of(sound), rng()).verdict == "pass"
    group = (noisy := pyvalid.fit_study(counts_of(mean_sd=0.6, mean_change=0.0), **DESIGN)).group()
    alike = replace(group.priors, mean_scales=np.array([[np.log(0.05), 0, 0]]), mean_spread=np.array([0.05]))
    faulty = with_group(noisy, priors=alike, estimates=group.refitted(np.arange(GENES), priors=alike).estimates)
    rows = priors.ask(lists_of(faulty), rng()).rows
    assert (rows.at["mean", "verdict"], rows.at["mean", "harshest"]) == ("fail", "own_subjects")


def test_planted_changes_show_an_approximation_that_is_too_sure(monkeypatch):
    counts = counts_of(mean_sd=0.4, mean_change=change(GENES, range(10), IN_B, 1.2))
    group = pyvalid.compare(counts, **DESIGN).group()
    assert planted.ask(group, rng(), silently).verdict != "fail"
    marginals = estimates.marginals
    monkeypatch.setattr(estimates, "marginals", lambda *arguments: too_sure(marginals(*arguments), 4))
    assert planted.ask(group, rng(), silently).rows.at["mean", "verdict"] == "fail"
