"""Does the stated error hold when changes are planted in these cells? It is a short run of ``check_calls``."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from pyvalid.analysis.calls.changes import QUANTITIES
from pyvalid.analysis.compare.group import GroupComparison
from pyvalid.analysis.differential.options import Criteria
from pyvalid.analysis.differential.planted import Changes
from pyvalid.checks.calls.planting import Planter
from pyvalid.checks.calls.rules import OnCounts
from pyvalid.checks.calls.scores import Scores
from pyvalid.checks.calls.subjects import Subjects
from pyvalid.checks.calls.trials import Trials
from pyvalid.checks.lists.finding import Finding
from pyvalid.checks.verdicts import FALSE_ALARM, FALSE_PASS
from pyvalid.support.progress import Advance

TRIALS, _GENES = 4, 1000


def ask(group: GroupComparison, rng: np.random.Generator, advance: Advance) -> Finding:
    """The changes are 2, 3 and 4-fold, or larger if a threshold is so high that those would not count."""
    study, fit, thresholds = group.study, group.fit, group.thresholds
    subjects, some = Subjects.of_group(study, fit, np.sort(rng.permutation(len(fit.fitted))[:_GENES]))
    criteria = Criteria(change_prior=group.testing.change_prior, **asdict(thresholds))
    larger = max(1, max(thresholds.folds.values()) / Criteria.mean_fold)
    changes = Changes(folds=tuple(min(larger * fold, 1000) for fold in Changes().folds))
    trials = Trials(Planter.of(some), subjects, changes, OnCounts(criteria, study.settings["keep_strays"]))
    records = []
    for index in range(TRIALS):
        records.append(trials.planted(index, rng))
        advance(len(records), TRIALS)
    scores = {test: Scores.of(records, test, criteria) for test in QUANTITIES}
    rows = pd.DataFrame.from_dict({test: _judge(each) for test, each in scores.items()}, orient="index")
    power = pd.concat({test: each.power() for test, each in scores.items()}, names=["test"]).droplevel(1)
    limits = ["with each sample halved, as they are too few to relabel"] * (not subjects.relabelled)
    limits += ["without the adjustment for properties of cells"] * (fit.tally.covariates is not None)
    scope = ", ".join(limits)
    return Finding(rows.rename_axis("test"), power, scope)


def _judge(scores: Scores) -> dict[str, Any]:
    """A failure is judged at the usual false-alarm rate, and a pass by the one-sided 95% limit."""
    strict, usual = scores.row(FALSE_ALARM / len(QUANTITIES)), scores.row(FALSE_PASS)
    if strict["verdict"] == "fail":
        return strict
    return usual | ({"verdict": "inconclusive", "reading": "perhaps too many"} if usual["verdict"] == "fail" else {})
