"""The part of the report on how the samples were handled, and on the calls that were withheld for it."""

import pandas as pd

from pyvalid.analysis.compare.result import Comparison
from pyvalid.analysis.compare.withholding import MAYBE_UNSEEN, UNSEEN_SOURCE
from pyvalid.analysis.handling import handled_alike
from pyvalid.report.page import Answer, Section, Table
from pyvalid.support.errors import some
from pyvalid.support.wording import amount

_TITLE = "Handling"
_EXPLANATION = (
    "Samples that were handled less well have more doublets, more ambient RNA (the molecules of broken cells, which "
    "are in every droplet), fewer cells or fewer counts. Each can pass for a change in some genes. Foreign cells are "
    "doublets with another type, and cells of another type."
)
_CAPTIONS = {
    "handling": "Each sample's cells, its counts a cell, and its shares of foreign cells and of ambient RNA.",
    "withheld": "The genes that would have been called, but that an artefact could explain.",
    "foreign": "The foreign cells.",
}


def handling_answer(result: Comparison) -> Answer:
    allowed = not result.study.settings.get("keep_artefacts")
    then = "The tests allow for that." if allowed else "With --keep-artefacts, calls may come from that."
    answer, sentences = handled_alike(result.study, _TITLE, then), []
    if len(withheld := result.tables.get("withheld", pd.DataFrame())):
        sentences.append(
            f"Withheld {amount(len(withheld), 'call')} that an artefact could explain: {_names(withheld)}."
        )
        if (withheld["reason"] == UNSEEN_SOURCE).any():
            sentences.append("Haemoglobins differ, as ambient RNA from red cells would. --ambient can allow for that.")
    if len(doubted := (calls := result.called("mean"))[calls["reason"] == MAYBE_UNSEEN]):
        sentences.append(f"Called, but like ambient RNA from cells that are not in the file: {_names(doubted)}.")
    verdict = "inconclusive" if sentences and answer.verdict == "pass" else answer.verdict
    return Answer(answer.question, verdict, " ".join([answer.text, *sentences]), _TITLE)


def _names(genes: pd.DataFrame) -> str:
    names = genes.index.to_series()
    return some(
        pd.unique(genes["symbol"].where(genes["symbol"] != "", names).fillna(names) if "symbol" in genes else names)
    )


def handling_section(result: Comparison) -> Section:
    types = result.study.settings.get("cell_type")
    source = f"The cell types are those of the column {types}." if types else "No column of cell types was found."
    tables = [Table(name, text, result.tables[name]) for name, text in _CAPTIONS.items() if name in result.tables]
    return Section(_TITLE, [f"{_EXPLANATION} {source}", *tables])
