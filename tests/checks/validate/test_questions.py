"""Each question of the first screen can say yes and can say no, on ordinary data under default settings.

BASiCS says no in test_run.py, where it has no spike-ins.
"""

import numpy as np
import pytest

import pyvalid
from tests.checks.ppc.test_faults import cell_types

pytestmark = pytest.mark.long


def answers(source=None, **options):
    """Each question's word, once it is seen to be that of the section that it points to."""
    result = pyvalid.validate(source, progress=False, **options)
    page = result.page()
    sections = {section.title: section.verdict for section in page.sections}
    assert all(sections[answer.section] == answer.verdict for answer in page.answers if answer.section)
    return {key: answer.word for key, answer in zip(page.summary["questions"], page.answers, strict=True)}


def test_plenty_of_cells_from_the_model_say_yes_to_all_that_runs_without_r(no_r):
    simulation = pyvalid.simulate(spikes=0, genes=300, cells=100, priors={"mu_mu": 0.5})
    assert answers(simulation) == {"fit": "yes", "basics": "not run", "ppc": "yes", "sensitivity": "yes", "vi": "yes"}


def test_two_cell_types_say_no_to_the_model_and_without_the_regression_to_other_priors(no_r):
    counts = cell_types(pyvalid.simulate(regression=False), np.random.default_rng(0))
    found = answers(counts, regression=False)
    assert (found["fit"], found["ppc"], found["sensitivity"]) == ("yes", "no", "no")


@pytest.mark.basics
def test_live_basics_says_yes_on_the_example():
    found = answers()
    assert (found["fit"], found["basics"]) == ("yes", "yes")


@pytest.mark.basics
def test_an_r_file_that_wraps_basics_without_spike_ins_says_no_to_the_fit_and_to_vi(tmp_path):
    """VI is judged against the engine's own fit, whose reference genes are far too wide."""
    engine, simulation = tmp_path / "wrapper.R", pyvalid.simulate(genes=25, cells=14, spikes=0)
    engine.write_text("sample_chain <- function(...) BASiCS::BASiCS_MCMC(...)\n")
    found = answers(simulation, engine=engine, regression=False, r_iterations=2_000)
    assert (found["fit"], found["vi"]) == ("no", "no")
