"""A fault in any term of the fast density, which gibbs and nuts share, must turn ``validate`` red without R."""

import jax
import pytest

import pyvalid
from pyvalid.models import likelihood
from pyvalid.models.backend import layout, programs
from pyvalid.models.backend.products import Gridded
from pyvalid.models.basics.density import Density

# Each takes the right method, then that method's arguments. Padding is masked, as in the right ones.
FAULTS = {
    "mu_prior": lambda right, self, log_mu: right(self, log_mu) + self.gene_mask * log_mu,
    "trend": lambda right, self, log_mu, beta: right(self, log_mu, beta) + 0.3,
    "delta_prior": lambda right, self, residual, log_sigma2: right(self, residual - 0.5, log_sigma2),
    "epsilon_prior": lambda right, self, epsilon, log_sigma2: right(self, epsilon, log_sigma2 + 1),
    "regression_gamma": lambda right, self, beta: (right(self, beta)[0], 2 * right(self, beta)[1]),
    "regression_prior": lambda right, self, beta, log_sigma2: right(self, beta, log_sigma2 - 1),
    "theta_prior": lambda right, self, log_theta: right(self, log_theta) + log_theta,
    "log_s": lambda right, self, log_nu, s_score, log_theta: right(self, log_nu, 0.5 * s_score, log_theta),
    "capture": lambda right, self, log_nu, *rest: right(self, log_nu, *rest) + 5 * self.cell_mask * log_nu,
    "exponentials": lambda right, log_mu, log_delta, mask: right(log_mu, log_delta + 0.3, mask),
}


def forget():
    jax.clear_caches()
    programs.forget()


@pytest.fixture
def plant(monkeypatch, no_r):
    def replace_method(owner, name, fault):
        right = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments, **options: fault(right, *arguments, **options))
        forget()

    yield replace_method
    forget()


@pytest.mark.long
@pytest.mark.parametrize("term", FAULTS)
def test_a_fault_in_one_term_turns_it_red(plant, term):
    options = {"regression": term not in ("delta_prior", "theta_prior", "log_s", "capture", "exponentials")}
    simulation = pyvalid.simulate(genes=30, cells=16, spikes=0 if term == "delta_prior" else 10, **options)
    plant(Density if hasattr(Density, term) else likelihood, term, FAULTS[term])
    result = pyvalid.validate(simulation, checks=False, progress=False, **options)
    assert result.verdict == "fail"


@pytest.mark.long
def test_a_fault_in_the_products_in_bytes_turns_it_red(plant, monkeypatch):
    """The comparisons' sample is too small to take that path, so only the audit of the saved fit can see it."""

    def off_by_two_percent(right, self, factor, result, digits, over_genes):
        right(self, jax.new_ref(factor[:, :512] * 1.02), result, digits, over_genes=over_genes)

    monkeypatch.setattr(layout, "_LARGE_MATRIX", 20_000)
    simulation = pyvalid.simulate(genes=200, cells=200, spikes=0, regression=False)
    plant(Gridded, "_times_bytes", off_by_two_percent)
    result = pyvalid.validate(simulation, regression=False, r_genes=30, r_cells=16, checks=False, progress=False)
    assert (result.verdict, result.audit.verdict, result.comparisons.nuts.verdict) == ("fail", "fail", "pass")
