"""The part of ``check_calls``'s report that says how large a study must be."""

import numpy as np
import pandas as pd

from pyvalid.analysis.calls.changes import QUANTITIES
from pyvalid.checks.calls import figures
from pyvalid.checks.calls.result import CheckedCalls
from pyvalid.checks.repeats import failure_parts
from pyvalid.report.page import Answer, Picture, Section, Table
from pyvalid.report.verdict import Verdict

_TITLE = "Planning a study"


def planning_sections(result: CheckedCalls) -> list[Section]:
    if result.planned is None:
        return []
    parts: list[str | Picture | Table] = [
        f"Each point is one simulated {'paired' if result.trials.subjects.paired else 'unpaired'} study, whose genes "
        "and subjects vary as much as yours do, with the same changes planted. Simulated counts have no strays, and "
        "their genes are independent, so real power is lower. Where the trials on real counts relabelled the subjects, "
        "or had one sample, the curves and sizes below therefore take only their slopes from these points, and go "
        "through the power of those trials.",
        Picture(
            "plan",
            "The changes found in studies of other sizes. Lines are the fitted curves, and dashes the power wanted.",
            lambda: figures.plan(result.plan, result.power_curves, result.wanted_power),
            "Power by the size of the study",
        ),
    ]
    if len(result.study_size):
        caption = (
            f"Each test's power now, and the subjects and cells in each group that reach {result.wanted_power:.0%} "
            "with as many cells a subject as now. A size is empty if it lies far beyond those simulated. The gains in "
            "power are from twice the cells of the same subjects, and from twice the subjects sharing the same total "
            "of cells. low and high are the ends of 95% intervals."
        )
        parts.append(Table("study-size", caption, result.study_size))
    else:
        parts.append("To get the size that reaches a given power, give several --subjects and several --cells.")
    table = Table("plan", "The share that each test finds, by the subjects and cells in each group.", result.plan)
    return [Section(_TITLE, [*parts, table, *failure_parts(result.planned, "plan-failures")])]


def size_answers(result: CheckedCalls) -> list[Answer]:
    """For the two lists that most users take. They play no part in the verdict."""
    table = result.study_size
    tests = [
        test for test in ("mean", "residual" if "residual" in table.index else "dispersion") if test in table.index
    ]
    return [_answer(result, test, table.loc[test]) for test in tests]


def _answer(result: CheckedCalls, test: str, row: pd.Series) -> Answer:
    wanted, curve = result.wanted_power, result.power_curves[test]
    own = f"{curve.own[0]:,} subjects and " * (curve.own[0] > 1) + f"{curve.own[1]:,} cells"
    question = f"Would {own} a group find {wanted:.0%} of such changes in {QUANTITIES[test].title}?"
    verdict: Verdict = (
        "pass" if row["power_low"] >= wanted else "fail" if row["power_high"] < wanted else "inconclusive"
    )
    unit, most = "cells" if curve.own[0] == 1 else "subjects", curve.size(curve.reach[1])
    beyond = f"over {most[unit == 'cells']:,}"
    each = f", with {curve.own[1] / curve.own[0]:,.0f} cells each" * (unit == "subjects")
    if np.isnan(row[unit]):
        size = f"That takes {beyond} {unit} a group{each}. Name larger --subjects and --cells to learn how many."
    elif curve.factor(wanted)[0] < curve.reach[0]:
        size = f"That takes no more than {row[unit]:,.0f} {unit} a group{each}."
    else:
        high = beyond if np.isnan(row[f"{unit}_high"]) else f"{row[f'{unit}_high']:,.0f}"
        size = f"That takes {row[unit]:,.0f} {unit} a group (95% interval {row[f'{unit}_low']:,.0f} to {high}){each}."
    if unit == "cells" or verdict == "pass":
        return Answer(question, verdict, size, _TITLE)
    more = row["matters_more"]
    which = (
        "Neither cells nor subjects clearly matter more" if more == "unclear" else f"{more.capitalize()} matter more"
    )
    gains = (
        f"twice the cells would raise the power from {row['power']:.0%} to "
        f"{row['power'] + row['gain_from_cells']:.0%}, and the same cells from twice the subjects to "
        f"{row['power'] + row['gain_from_subjects']:.0%}"
    )
    return Answer(question, verdict, f"{size} {which}: {gains}.", _TITLE)
