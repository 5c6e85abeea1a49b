"""Every variant of BASiCS, as arguments of ``simulation_model``."""

# None is a default, and none is 1, so a prior in the wrong place shows.
SHARED = {"mu_mu": 0.7, "s2_mu": 0.6, "a_s": 2.0, "b_s": 1.5, "a_theta": 1.5, "b_theta": 2.5}
MIXTURE = {"s2_delta": 0.8, "a_delta": 1.5, "b_delta": 3.0}
REGRESSION = {"k": 5, "eta": 6.0, "s2_beta": 0.4, "a_sigma2": 5.0, "b_sigma2": 2.5}
VARIANTS = {
    "spikes": {"spikes": True, "regression": False, "priors": SHARED | MIXTURE | {"p_phi": 1.5}},
    "mixture": {"spikes": True, "regression": False, "contamination": 0.5, "priors": SHARED | MIXTURE | {"p_phi": 1.5}},
    "spikes-regression": {"spikes": True, "regression": True, "priors": SHARED | REGRESSION | {"p_phi": 1.5}},
    "no-spikes": {"spikes": False, "regression": False, "priors": SHARED | MIXTURE | {"constraint": 0.2}},
    "no-spikes-regression": {"spikes": False, "regression": True, "priors": SHARED | REGRESSION | {"constraint": 0.2}},
}
