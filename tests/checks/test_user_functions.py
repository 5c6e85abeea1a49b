"""A simulator apart from the fitted model, and the user's own test quantities."""

import json
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import special, stats

import pyvalid
from pyvalid.cli import main
from pyvalid.models.model import Model, Parameter
from pyvalid.support.errors import EngineError, InputError
from tests.conjugate import QUIET, GammaPoisson, as_fit, design, exact

SMALL = {"model": GammaPoisson(), "like": design(10, 5), "false_alarm": 1e-3, **QUIET}
calibrate = partial(pyvalid.sbc, engine=exact, sims=50, rank_draws=20, **SMALL)


def gamma_poisson(like, rng):
    mu = rng.gamma(4, 1, len(like.genes))
    return {"mu": mu, "counts": rng.poisson(mu[:, None], like.matrix.shape)}


@dataclass(frozen=True)
class Dispersed(Model):
    """Counts with a mean of 5. With a power of -1 it takes delta for the negative binomial's size."""

    power: int

    @property
    def parameters(self):
        return {"delta": Parameter(("gene",), True)}

    def draw_prior(self, like, rng):
        return {"delta": rng.lognormal(0, 1, len(like.genes))}

    def predict(self, values, counts):
        return np.full(counts.matrix.shape, 5.0), values["delta"][:, None] ** self.power


def on_a_grid(model, counts, settings):
    rng, log_delta, x = np.random.default_rng(settings.seed), np.linspace(-5, 5, 201), counts.matrix.toarray()
    size = np.exp(-model.power * log_delta)
    table = stats.nbinom.logpmf(np.arange(x.max() + 1)[:, None], size, size / (size + 5))
    weights = special.softmax(table[x].sum(axis=1) - log_delta**2 / 2, axis=1)
    draws = np.array([rng.choice(log_delta, 100, p=each) for each in weights]).T
    return as_fit({"delta": np.exp(draws + rng.uniform(-0.025, 0.025, draws.shape))[None]}, model, counts)


def test_taking_delta_for_its_reciprocal_fails_only_with_a_simulator_apart():
    def simulator(like, rng):
        delta = rng.lognormal(0, 1, (len(like.genes), 1))
        return {"delta": delta[:, 0], "counts": rng.poisson(rng.gamma(1 / delta, 5 * delta, like.matrix.shape))}

    check = partial(calibrate, engine=on_a_grid)
    assert check(model=Dispersed(-1)).verdict == "pass"
    assert check(model=Dispersed(1), simulator=simulator).verdict == "pass"
    found = check(model=Dispersed(-1), simulator=simulator)
    assert "delta" in found.miscalibrated
    assert "differs from the simulator" in found.advice


def test_another_model_can_be_the_simulator_in_both_checks():
    other = GammaPoisson(shape=8)
    assert calibrate(simulator=other, sims=20).blocks.loc["mu", "reading"] == "too low"
    found = pyvalid.recovery(engine=exact, simulator=GammaPoisson(shape=40), sims=10, replicates=1, draws=400, **SMALL)
    assert found.verdict == "fail"


def test_a_block_that_the_simulator_leaves_out_is_named_and_not_tested():
    class WithSpare(GammaPoisson):
        @property
        def parameters(self):
            return super().parameters | {"spare": Parameter((), False)}

    def engine(model, counts, settings):
        mu = exact(GammaPoisson(), counts, settings).draws["mu"].values
        return as_fit({"mu": mu, "spare": mu[:, ::-1, 0]}, model, counts)

    found = calibrate(model=WithSpare(), engine=engine, simulator=gamma_poisson)
    assert (found.verdict, list(found.blocks.index)) == ("pass", ["mu", "log_likelihood"])
    assert "gives no spare, so that is not tested" in found.headline


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda found: found["counts"], "must return numbers by name"),
        (lambda found: found | {"counts": found["counts"].T}, r"shape \(10, 5\).*gave the shape \(5, 10\)"),
        (lambda found: found | {"counts": found["counts"] + 0.5}, "whole numbers"),
        (lambda found: found | {"mu": found["mu"] * np.nan}, "not finite"),
        (lambda found: {"rate": found["mu"], "counts": found["counts"]}, "none of the model's 'mu'"),
        (lambda found: found["other"], "KeyError: 'other'"),
    ],
)
def test_a_bad_simulator_is_refused_before_any_fit(change, message):
    with pytest.raises(InputError, match=message):
        calibrate(engine=lambda *_: 1 / 0, simulator=lambda like, rng: change(gamma_poisson(like, rng)))


def test_a_simulator_that_fails_for_some_truths_withholds_a_pass():
    def simulator(like, rng):
        if (found := gamma_poisson(like, rng))["mu"][0] > 6:
            raise InputError("too large")
        return found

    assert "too many fits failed" in calibrate(simulator=simulator, sims=70).headline


def test_a_test_quantity_catches_what_ranks_of_parameters_miss():
    """Each gene's draws are right, but they are ordered alike, as if the genes were perfectly correlated."""

    def comonotone(model, counts, settings):
        mu = np.sort(exact(model, counts, settings).draws["mu"].values, axis=1)
        return as_fit({"mu": np.random.default_rng(settings.seed).permutation(mu, axis=1)}, model, counts)

    def quantities(values, counts):
        return {"total": values["mu"].sum(), "above": values["mu"] > counts.matrix.mean(axis=1)}

    right = calibrate(quantities=quantities)
    assert "your quantities (total, above)" in right.headline
    assert right.ranks["above"].values.shape == (50, 10)
    readings = calibrate(engine=comonotone, quantities=quantities).blocks["reading"]
    assert (readings["mu"], readings["total"]) == ("calibrated", "too wide")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"quantities": lambda values, counts: {"mu": 1}}, EngineError, "has the name of a block"),
        ({"quantities": lambda values, counts: values["nu"]}, EngineError, "KeyError: 'nu'"),
        ({"quantities": "missing.py"}, InputError, "existing .py or .R file"),
        ({"simulator": __file__}, InputError, "must define a function called simulate"),
        (
            {"simulator": lambda _, rng: gamma_poisson(_, rng) | {"mu": rng.random()}},
            EngineError,
            "true mu has the shape",
        ),
    ],
)
def test_bad_functions_are_explained(options, error, message):
    with pytest.raises(error, match=message):
        calibrate(sims=2, **options)


def test_a_quantity_that_changes_its_size_is_explained():
    with pytest.raises(EngineError, match="same names and sizes"):
        calibrate(sims=5, quantities=lambda values, counts: {"seen": counts.matrix.data})


IN_R = """simulate <- function(like) {
  mu <- rgamma(like$genes, 4, 1)
  list(mu = mu, counts = matrix(rpois(like$genes * like$cells, mu * %s), like$genes))
}
quantities <- function(values, counts) list(error = values$mu - rowMeans(counts))
"""


@pytest.mark.rpy2
def test_files_of_r_serve_and_an_edit_stops_a_checkpoint(tmp_path):
    (file := tmp_path / "mine.R").write_text(IN_R % 1)
    options = {"simulator": file, "rank_draws": 5, "checkpoint": tmp_path / "saved"}
    found = calibrate(quantities=file, **options)
    assert found.verdict == "pass"
    np.testing.assert_array_equal(found.ranks["error"].values, found.ranks["mu"].values)
    file.write_text(IN_R % 2)
    with pytest.raises(InputError, match="simulator_code has changed"):
        calibrate(quantities=file, **options)
    assert calibrate(simulator=file, sims=10).verdict == "fail"


IN_PYTHON = """import pyvalid
def simulate(like, rng):
    model = pyvalid.simulate(regression=False).model
    truth = model.draw_prior(like, rng)
    drawn = model.draw_counts(truth | {"delta": 1 / truth["delta"]}, like, rng)
    return {**truth, "counts": drawn.matrix, "spike_counts": drawn.spike_counts}
def quantities(values, counts):
    return {"cv2": 1 / values["mu"] + values["delta"]}
"""


def test_the_command_takes_files_of_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "mine.py").write_text(IN_PYTHON)
    line = "sbc --sims 5 --no-regression --simulator mine.py --quantities mine.py --jobs 1 --out out --strict"
    assert CliRunner().invoke(main, line.split(), catch_exceptions=False).exit_code == 3
    blocks = json.loads((tmp_path / "out/summary.json").read_text())["parameters"]
    assert (blocks["delta"]["verdict"], blocks["cv2"]["verdict"]) == ("fail", "fail")


def test_a_simulator_with_a_seed_of_its_own_is_refused():
    with pytest.raises(InputError, match="same true values twice"):
        calibrate(simulator=lambda like, rng: gamma_poisson(like, np.random.default_rng(1)))
