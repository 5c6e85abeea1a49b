import numpy as np
import pandas as pd

from pyvalid.analysis.perturb.model_choice import at_stake, choose

EVIDENCE = pd.DataFrame([[0, 2, 2.2], [0, 3, 5], [0, 3, 6], [0, -3, -1], [0, 1, 3]], columns=["none", "line", "step"])


def test_the_simplest_model_stands_until_another_clearly_beats_it():
    assert list(choose(EVIDENCE, 10)) == ["none", "line", "step", "none", "line"]
    assert list(choose(EVIDENCE, 1)) == ["step", "step", "step", "none", "step"]


def test_a_model_is_at_stake_unless_it_is_far_behind():
    assert list(at_stake(EVIDENCE, 10, "step")) == [True, True, True, False, True]
    assert at_stake(EVIDENCE.assign(step=np.nan), 10, "step").all()
