"""The joint-distribution test (Gandy and Scott 2020).

The true parameters are a draw from the posterior of the data that they made. A right kernel keeps it so, however few
sweeps it takes, so any statistic of (parameters, data) has the same mean before and after. Proposals come from the data
alone. Each variant has a false-alarm rate of 0.1% over all its statistics.
"""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from pyvalid.engines.gibbs import dragging
from pyvalid.engines.gibbs.sampler import GibbsChain, Sampler
from pyvalid.engines.gibbs.schedule import Schedule
from pyvalid.engines.gibbs.state import State
from pyvalid.models.backend.blocks import Room
from pyvalid.models.backend.layout import Layout
from pyvalid.models.basics.guess import Guess
from pyvalid.models.simulation import Simulation, blank_design, simulation_model
from tests.variants import VARIANTS

GENES, CELLS = 6, 6


@pytest.fixture(autouse=True)
def always_drag(monkeypatch):
    """Data this small have no slow direction of beta, and the step for those must be tested too."""
    monkeypatch.setattr(dragging, "_SLOW", 2.0)


def statistics(values, model, counts):
    """Bounded summaries of draws stacked along a first axis, each averaged over the draws."""
    free = {name: np.log(values[name]) if block.positive else values[name] for name, block in model.parameters.items()}
    free = {name: np.reshape(block, (len(block), -1)) for name, block in free.items()}
    kappa = free["nu"] + free.get("phi", 0)
    free["gene fit"] = free["mu"] + np.log(np.exp(kappa).sum(1, keepdims=True) / (counts.matrix.sum(1) + 0.5))
    free["cell fit"] = kappa + np.log(np.exp(free["mu"]).sum(1, keepdims=True) / (counts.matrix.sum(0) + 0.5))
    free["nu over s"] = (free["nu"] - free["s"]) / np.exp(free["theta"] / 2)[:, counts.batch_codes]
    free["level"] = free["nu"].mean(axis=1)
    if model.regression:
        free |= {f"{name} over sigma": free[name] / np.exp(free["sigma2"] / 2) for name in ("epsilon", "beta")}
    found = {f"{name} location": np.tanh(block / 2).mean() for name, block in free.items()}
    found |= {f"{name} size": (np.tanh(block / 2) ** 2).mean() for name, block in free.items()}
    return found | {f"{name} spread": np.tanh(free[name].std(axis=1)).mean() for name in ("mu", "delta", "nu")}


def joint_test(model, *, sims, sampled=None, large=False):
    """The names of the statistics that drift, and the share of each block that moved."""
    rng, sampled, changes, moved = np.random.default_rng(0), sampled or model, [], []
    for _ in range(sims):
        like = blank_design(model, rng, genes=GENES, cells=CELLS, spikes=2 * model.spikes, batches=2)
        simulation = Simulation.draw(model, like, rng)
        counts, guess = simulation.counts, Guess.of(sampled, simulation.counts)
        layout = Layout.choose(counts.matrix, guess.log_kappa, guess.kappa_sd)
        schedule, room = Schedule.of(layout), Room.of(layout, 2)
        if large:  # half of the cells go on a grid, which is generous enough for poorly known ones
            layout = Layout(32, 32, 16, 80, np.array([0, 16, 1, 17, 2, 18]), np.full(CELLS, 12.0), 30.0)
            schedule = Schedule.of(replace(layout, genes=9000))._replace(rounds=10)
            room = replace(Room.of(layout, 2), gene_block=4, cell_block=16)
        sampler = Sampler(sampled, counts, guess, layout, schedule, room)
        start = State.at(guess.moved_to(simulation.truth, sampled, counts), sampled, sampler.layout)
        after = next(iter(GibbsChain(start, rng, sampler)))
        before = {name: value[None] for name, value in simulation.truth.items()}
        first, last = statistics(before, model, counts), statistics(after, model, counts)
        changes.append([last[name] - first[name] for name in first])
        moved.append([np.mean(~np.isclose(after[name][-1], before[name][0], rtol=1e-4, atol=0)) for name in before])
    p = stats.ttest_1samp(changes, 0).pvalue
    drifting = [name for name, value in zip(first, p, strict=True) if not value > 1e-3 / len(p)]
    return drifting, dict(zip(before, np.mean(moved, axis=0), strict=True))


@pytest.mark.parametrize("sims", [500, pytest.param(10_000, marks=pytest.mark.long)])
@pytest.mark.parametrize(
    ("variant", "large"),
    [*((name, False) for name in VARIANTS), ("spikes-regression", True), ("no-spikes-regression", True)],
)
def test_sweeps_keep_the_joint_distribution_and_move(variant, large, sims):
    """With ``large``, the data are sampled as large data are, in several blocks."""
    drifting, moved = joint_test(simulation_model(**VARIANTS[variant]), sims=sims, large=large)
    assert drifting == []
    assert min(moved.values()) > 0.95


def test_a_gene_outside_the_constraint_keeps_its_own_prior():
    model = replace(simulation_model(**VARIANTS["no-spikes"]), unpinned=(1, 4))
    assert joint_test(model, sims=500)[0] == []


@pytest.mark.parametrize(
    ("variant", "fault", "shows_in"),
    [
        # Dropping the Jacobian of a log takes 1 from a Gamma's shape, and a variance from a log-normal's mean.
        ("spikes", {"a_s": 1.0}, "s location"),
        ("spikes-regression", {"a_theta": 0.5}, "theta location"),
        ("mixture", {"mu_mu": 0.1}, "mu location"),
        ("no-spikes", {"s2_delta": 1.2}, "delta size"),
        ("no-spikes-regression", {"s2_beta": 0.6}, "beta size"),
    ],
)
def test_a_dropped_jacobian_or_a_wrong_prior_variance_is_caught(variant, fault, shows_in):
    model = simulation_model(**VARIANTS[variant])
    faulty = replace(model, priors=model.priors.updated(fault))
    assert shows_in in joint_test(model, sims=250, sampled=faulty)[0]
