from dataclasses import replace

import numpy as np

import pyvalid
from tests.fits import made_up_fit

SIMULATION = pyvalid.simulate(genes=5, cells=4, regression=False)


def test_the_first_screen_counts_what_has_not_converged():
    fit = made_up_fit(SIMULATION, 0, change=lambda name, z: z * np.nan if name == "delta" else z)
    assert repr(fit.summary()).startswith("INCONCLUSIVE: The fit has not converged. 5 of its 23 parameters fall short")


def test_converged_draws_from_a_guide_are_not_called_fit_for_use():
    fit = made_up_fit(SIMULATION, 0)
    assert "can be used" in fit.summary().advice
    assert "vi-check" in replace(fit, run=replace(fit.run, details={"guide": "structured"})).summary().advice


def test_divergences_are_not_met_with_advice_to_draw_more():
    fit = made_up_fit(SIMULATION, 0)
    diverged = pyvalid.Fit.from_arrays(fit.draws, fit.model, fit.counts, replace(fit.run, details={"divergences": 95}))
    assert repr(diverged.summary()).startswith("INCONCLUSIVE: NOT CONVERGED: 95 of")
    assert "--draws" not in diverged.summary().advice


def test_an_engines_caveat_is_in_the_advice():
    fit, note = made_up_fit(SIMULATION, 0), "300 of NUTS's trajectories diverged, so it may have missed a tail."
    advice = replace(fit, run=replace(fit.run, notes=(note,))).summary().advice
    assert note in advice and "can be used" not in advice
