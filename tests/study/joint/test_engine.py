from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import pyvalid
from pyvalid.study.joint.engine import sample
from tests.subjects import study

QUIET = {"jobs": 1, "progress": False}


def small(genes, **settings):
    """A few genes, under the priors learned from many."""
    counts = study(cells=60, depth=[1, 3, 1, 3, 1, 1], **settings)
    model = pyvalid.MultiSample(subject="donor", condition="condition").resolve(counts)
    return model.select(np.arange(genes)), counts.select(genes=np.arange(genes))


def ignoring_size_factors(model, counts, settings):
    faulty = replace(model, resolved=replace(model.fixed, factors=np.ones(len(counts.cells))))
    return replace(sample(faulty, counts, settings), model=model)


def test_a_fit_converges_and_can_be_saved(tmp_path):
    model, counts = small(3)
    fit = pyvalid.fit(counts, model=model, no_filter=True, min_ess=50, **QUIET)
    assert fit.run.engine == "quadrature" and fit.converged
    loaded = pyvalid.load_fit(fit.save(tmp_path / "fit.nc"))
    assert loaded.draws.equals(fit.draws) and loaded.model.describe() == model.describe()


def test_it_refuses_another_model():
    with pytest.raises(pyvalid.InputError, match="is for the multi-sample model"):
        pyvalid.fit(study(genes=10, cells=10), engine="quadrature", batch="donor", **QUIET)


@pytest.mark.long
@pytest.mark.parametrize("subjects", [[*"abcdef"], [*"abcabd"]])
def test_it_agrees_with_nuts_and_a_planted_fault_does_not(subjects):
    model, counts = small(8, subjects=subjects)
    options = {"model": model, "no_filter": True, **QUIET}
    ours, nuts = (pyvalid.fit(counts, engine=engine, min_ess=1000, **options) for engine in ("quadrature", "nuts"))
    faulty = pyvalid.fit(counts, engine=ignoring_size_factors, min_ess=100, **options)
    assert [pyvalid.crosscheck(fit, nuts).verdict for fit in (ours, faulty)] == ["pass", "fail"]
    assert [pyvalid.audit(fit).verdict for fit in (ours, nuts, faulty)] == ["pass", "pass", "fail"]


@pytest.mark.long
@pytest.mark.parametrize(
    ("engine", "sims", "verdict"), [("quadrature", 50, "pass"), (ignoring_size_factors, 10, "fail")]
)
def test_it_is_calibrated_and_a_planted_fault_is_not(engine, sims, verdict):
    model, counts = small(10)
    assert pyvalid.sbc(model=model, like=counts, engine=engine, sims=sims, **QUIET).verdict == verdict


@pytest.mark.long
@pytest.mark.parametrize(
    ("layout", "effects"),
    [
        ({"conditions": [*"ABABAB"], "subjects": [*"aabbcc"]}, ("sample", "subject")),
        ({"conditions": [0.0, 1, 2] * 3, "subjects": [*"aaabbbccc"]}, ("sample", "response", "subject")),
    ],
    ids=["paired", "own slopes"],
)
def test_it_passes_the_audit_with_stray_counts_and_an_empty_sample(layout, effects):
    counts, genes = study(cells=60, **layout), np.arange(6)
    matrix = counts.matrix.toarray()
    matrix[:3, [5, 70]] += 20 * matrix[:3].max(axis=1, keepdims=True)
    matrix[2:4, 120:180] = 0
    counts = replace(counts, matrix=sparse.csr_array(matrix))
    model = pyvalid.MultiSample(subject="donor", condition="condition").resolve(counts).select(genes)
    assert model.fixed.censored.nnz >= 6 and model.fixed.silent.sum() == 2 and model.fixed.design.effects == effects
    assert set(model.fixed.tally(counts.select(genes=genes)).strays.debris) == {False, True}
    fit = pyvalid.fit(counts.select(genes=genes), model=model, no_filter=True, **QUIET)
    assert fit.converged and pyvalid.audit(fit).verdict == "pass"
    blind = replace(
        model, resolved=replace(model.fixed, censored=sparse.csr_array(model.fixed.censored.shape, dtype=int))
    )
    faulty = pyvalid.fit(fit.counts, model=blind, no_filter=True, draws=100, **QUIET)
    assert pyvalid.audit(replace(faulty, model=model)).verdict == "fail"
