import json

import numpy as np
import pytest
from numpyro.infer.util import log_density
from scipy import stats

import pyvalid
from pyvalid.models.families import model_from
from tests.subjects import study

COUNTS = study(genes=12, cells=20, subjects=[*"abcabd"], age=[3, 1, 4, 3, 1, 9])


@pytest.fixture(scope="module")
def model():
    return pyvalid.MultiSample(subject="donor", condition="condition", adjust="age").resolve(COUNTS)


def test_a_description_gives_the_same_model(model):
    copy = model_from(json.loads(json.dumps(model.describe())))
    assert copy.describe() == model.describe() and model.resolve(COUNTS) is model
    first, second = (each.draw_prior(COUNTS, np.random.default_rng(0)) for each in (model, copy))
    labels = model.labels(COUNTS)
    for name, block in model.parameters.items():
        assert (first[name] == second[name]).all()
        assert first[name].shape == tuple(len(labels[dim]) for dim in block.dims)


def test_some_genes_predict_as_they_do_among_all(model):
    values, genes = model.draw_prior(COUNTS, np.random.default_rng(0)), np.array([2, 7])
    some = model.select(genes).pointwise_log_likelihood(
        {n: v[genes] for n, v in values.items()}, COUNTS.select(genes=genes)
    )
    assert some == pytest.approx(model.pointwise_log_likelihood(values, COUNTS)[genes])
    with pytest.raises(pyvalid.InputError, match="resolved for 12 genes"):
        model.resolve(COUNTS.select(genes=genes))


def test_its_alternatives_change_one_width_each(model):
    topic = model.alternatives(COUNTS)["the prior on changes in mean"]
    assert [each.fixed.priors.mean_sd for each in topic.values()] == [2, 1, 4]


def test_the_simulator_draws_from_the_plain_program(model):
    """Each site's draws, whitened by the program's own distribution for them, are standard Normal."""
    many = model.select(np.arange(1500) % 12)
    like, rng = COUNTS.select(genes=np.arange(1500) % 12), np.random.default_rng(0)
    values, plain = many.draw_prior(like, rng), many.plain_program(like, genes=np.arange(3))
    sites = {name: values[name] for name in ("mean_coefficient", "dispersion_coefficient", "slope")}
    sites |= {name: site.read(values[site.block]) for name, site in plain.sites.items()}
    trace = log_density(plain.model, plain.args, {}, sites)[1]
    for name in many.parameters:  # audit rebuilds every block from the program's sites
        assert np.asarray(trace[name]["value"]) == pytest.approx(values[name])
    likelihood = many.pointwise_log_likelihood(values, like)[:3]
    assert np.asarray(trace["counts"]["fn"].log_prob(trace["counts"]["value"])) == pytest.approx(likelihood, rel=1e-6)
    for name in sites:
        prior = trace[name]["fn"]
        centred = np.asarray(sites[name] - prior.mean)
        white = (
            np.matvec(np.linalg.inv(prior.scale_tril), centred)
            if prior.event_shape
            else centred / np.asarray(prior.scale)
        )
        assert stats.kstest(white.ravel(), "norm").pvalue > 1e-3 / 7, name  # 1 false alarm in 1,000
