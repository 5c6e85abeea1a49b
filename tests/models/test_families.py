"""A new family of models, whole in this file and with public names only, gets the engines and the checks."""

from dataclasses import dataclass

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

import pyvalid
from pyvalid.models.families import model_from

DISPERSION = 0.2


def program(counts, centre, sd):
    mu = numpyro.sample("mu", dist.LogNormal(centre, sd).expand([len(counts)]))
    numpyro.sample("counts", dist.NegativeBinomial2(mu[:, None], 1 / DISPERSION), obs=counts)


@pyvalid.register_family
@dataclass(frozen=True)
class Flat(pyvalid.Model):
    """Every cell has the same mean of a gene."""

    family = "even"
    parameters = {"mu": pyvalid.Parameter(("gene",), positive=True)}  # noqa: RUF012
    centre: float = 1.0
    sd: float = 1.0

    def draw_prior(self, like, rng):
        return {"mu": rng.lognormal(self.centre, self.sd, len(like.genes))}

    def predict(self, values, counts):
        return np.outer(values["mu"], np.ones(len(counts.cells))), np.array(DISPERSION)

    def program(self, counts):
        return pyvalid.Program(program, (counts.matrix.toarray(), self.centre, self.sd))


QUICK = {"chains": 1, "warmup": 100, "jobs": 1, "progress": False}


@pytest.fixture(scope="module")
def fit():
    rng, like = np.random.default_rng(0), pyvalid.Counts.from_arrays(np.zeros((6, 20), int))
    counts = Flat().draw_counts(Flat().draw_prior(like, rng), like, rng)
    return pyvalid.fit(counts, model=Flat(sd=1.5), no_filter=True, **QUICK)


def test_it_is_fitted_saved_and_opened_again(fit, tmp_path):
    back = pyvalid.load_fit(fit.save(tmp_path / "fit.nc"))
    assert (back.model, back.run.engine, back.converged) == (Flat(sd=1.5), "nuts", True)
    assert back.draws.identical(fit.draws)
    verdicts = pyvalid.ppc(back, draws=100, false_alarm=1e-3, jobs=1, progress=False).blocks["verdict"]
    assert set(verdicts.drop("gene_dependence")) == {"pass"}  # so few genes could not show cell types


def test_sbc_passes_it(fit):
    result = pyvalid.sbc(model=Flat(), like=fit.counts, sims=50, rank_draws=20, false_alarm=1e-3, **QUICK)
    assert result.verdict == "pass"


@pytest.mark.parametrize(("sd", "verdict"), [(1.6, "pass"), (0.05, "fail")])
def test_sensitivity_varies_its_priors_by_name(fit, sd, verdict):
    assert pyvalid.sensitivity(fit, vary={"sd": [sd]}, replicates=1, min_ess=2000, **QUICK).verdict == verdict


@pytest.mark.parametrize("name", ["basics", "custom", "even"])
def test_a_family_needs_a_name_of_its_own(name):
    with pytest.raises(pyvalid.InputError, match="is taken"):
        pyvalid.register_family(type("Other", (Flat,), {"family": name}))


def test_a_class_that_is_defined_again_replaces_itself():
    for _ in range(2):
        latest = pyvalid.register_family(type("Edited", (Flat,), {"family": "edited"}))
    assert type(model_from(latest().describe())) is latest
