"""Each kind of misfit in words: its size, its likely cause, and the command to run next."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from pyvalid.checks.ppc.power import FAULTS
from pyvalid.checks.ppc.result import DEPENDENCE, TOO_FEW, PredictiveCheck
from pyvalid.report.page import Answer
from pyvalid.report.verdict import worst
from pyvalid.support.errors import some

_WORDS = {"zeros": "share of zeros"}


class Finding(NamedTuple):
    """One question about the counts. Unless it fails, only its answer has any text."""

    answer: Answer
    brief: str = ""
    """A clause for the headline."""
    remedy: str = ""


def findings(result: PredictiveCheck) -> Iterator[Finding]:
    """The faults that can cause the others come first."""
    blocks = result.blocks
    own = {unit: blocks.index[blocks.index.str.startswith(unit)] for unit in ("gene", "cell", "spike")}
    for question, names, words in [
        ("Do the genes vary independently?", [DEPENDENCE], _dependence),
        ("Is each gene's mean the same in every batch?", ["gene_batch"], _batches),
        ("Are the spike-ins as predicted?", own["spike"], _spikes),
        ("Is each gene as predicted?", own["gene"].difference([DEPENDENCE, "gene_batch"]), _genes),
        ("Is each cell as predicted?", own["cell"], _cells),
    ]:
        if len(rows := blocks[blocks.index.isin(names)]):
            if (verdict := worst(rows["verdict"])) != "fail":
                yield Finding(Answer(question, verdict, unseen(rows)))
            else:
                brief, detail, remedy = words(result, rows[rows["verdict"] == "fail"])
                yield Finding(Answer(question, verdict, detail), brief, remedy)


def unseen(rows: pd.DataFrame) -> str:
    """A sentence about the faults that these rows had too few counts to show, if there are any."""
    faults = [FAULTS[name] for name in rows.index[rows["reading"] == TOO_FEW]]
    return f"These counts are too few or too noisy to show {', or '.join(faults)}." * bool(faults)


def _dependence(result: PredictiveCheck, rows: pd.DataFrame) -> tuple[str, str, str]:
    found = result.predictions.dependence
    assert found is not None
    size = f"one pattern holds {found.observed:.1%} of the variance, against {found.predicted:.1%} predicted"
    detail = f"Among {found.genes} genes, {size}. "
    detail += "The column pattern in genes.csv marks the genes that follow it."
    if explanation := found.explanation(result.fit.counts):
        column, share = explanation
        detail += f" The column {column!r} explains {share:.0%} of it."
        option = "--subject" if column in _batch_columns(result) else "--by"
        remedy = f"The cells differ by {column}. To see what varies within each group, run: "
        remedy += f"pyvalid variable COUNTS {option} {shlex.quote(column)}"
    else:
        detail += " No column that the fit holds explains it."
        remedy = (
            "A saved fit holds only the columns that it used: to try the others, give --cell-table COUNTS. "
            "Otherwise look for cell types, the cell cycle or doublets among the genes and cells at the ends of the "
            "column pattern, in genes.csv and cells.csv. If you find groups, run: "
            "pyvalid variable COUNTS --cell-table GROUPS.csv --by GROUP"
        )
    programs = "`pyvalid programs COUNTS --subject COLUMN` lists the sets of genes that vary together."
    return f"genes vary together ({size})", detail, f"{programs} {remedy}"


def _batches(result: PredictiveCheck, rows: pd.DataFrame) -> tuple[str, str, str]:
    misfit, columns = result.judged["gene", "batch"], _batch_columns(result)
    remedy = (
        "The fit gives a gene one mean, so its dispersion includes the differences between batches. "
        "For gene lists that leave them out, run: "
        f"pyvalid variable COUNTS --subject {shlex.quote(next(iter(columns), 'BATCH'))}"
    )
    if not misfit.listed.any():
        return "gene means differ slightly between batches", "They differ slightly, but no gene stands out.", remedy
    observed, predicted = (pd.Series(each[misfit.listed]).median() for each in (misfit.observed, misfit.predicted))
    brief = "gene means differ between batches"
    detail = (
        f"In {misfit.listed.sum():,} of the genes that misfit, the sd of the log mean between batches is typically "
        f"{observed:.2f}, not {predicted:.2f}."
    )
    return brief, detail, remedy


def _batch_columns(result: PredictiveCheck) -> list[str]:
    """The columns of the cell table that hold the fit's batches."""
    counts = result.fit.counts
    return [str(name) for name, each in counts.cell_table.items() if (each.astype(str) == counts.batch).all()]


def _spikes(result: PredictiveCheck, rows: pd.DataFrame) -> tuple[str, str, str]:
    if "spike_scatter" in rows.index:
        cause = "The spike-ins do not vary as counting noise would, so they mislead about each cell's capture rate."
    else:
        cause = "The spike-ins are not counted in proportion to their stated molecules, which puts mu's scale in doubt."
    remedy = f"{cause} To do without them, run: pyvalid fit COUNTS --no-spikes --out no-spikes.nc"
    return *_misfits(result, rows, "spike", "spike-ins"), remedy


def _genes(result: PredictiveCheck, rows: pd.DataFrame) -> tuple[str, str, str]:
    names = _listed(result, rows, "gene")
    remedy = f"Read results for the genes in the table of misfits with care, starting with {some(names, 3)}. " * bool(
        names
    )
    remedy += "To measure the error of gene lists on these very cells, run: pyvalid check-calls FIT"
    # The headline gives the one number of genes that misfit, in any statistic.
    detail = _misfits(result, rows, "gene", "genes")[1]
    statistics = " or ".join(_WORDS.get(name, name) for name in rows.index.str.removeprefix("gene_"))
    lead = "Among the genes that misfit: " * bool(names)
    return (
        f"some genes' {statistics} is not as predicted",
        lead + (detail[0].lower() + detail[1:] if lead else detail),
        remedy,
    )


def _cells(result: PredictiveCheck, rows: pd.DataFrame) -> tuple[str, str, str]:
    remedy = (
        "Cells that misfit may be doublets, damaged or of another type. To review them, run: pyvalid inspect COUNTS"
    )
    return *_misfits(result, rows, "cell", "cells"), remedy


def _misfits(result: PredictiveCheck, rows: pd.DataFrame, unit: str, plural: str) -> tuple[str, str]:
    """How many misfit, with the commonest fault; and then every fault."""
    faults = []
    for name, row in rows.iloc[(-rows["too_high"] - rows["too_low"]).argsort(kind="stable")].iterrows():
        statistic = str(name).removeprefix(f"{unit}_")
        sides = [f"too {side} in {row[f'too_{side}']:,}" for side in ("high", "low") if row[f"too_{side}"]]
        size = f"{' and '.join(sides)}, typically {row['fold']:.2f}-fold" if sides else f"slightly {row['reading']}"
        faults.append(f"{_WORDS.get(statistic, statistic)} {size}")
    listed = len(_listed(result, rows, unit))
    who = f"{listed:,} of {len(result.units[unit]):,} {plural}" if listed else f"the {plural} as a whole"
    return f"{who} misfit ({faults[0]})", f"{'; '.join(faults).capitalize()}."


def _listed(result: PredictiveCheck, rows: pd.DataFrame, unit: str) -> list[str]:
    """Those that misfit in any of these statistics, worst first."""
    misfits = result.misfits[result.misfits["kind"] == unit]
    return list(misfits.loc[(f"{unit}_" + misfits["statistic"]).isin(rows.index), "name"].unique())
