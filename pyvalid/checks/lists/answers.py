"""Each question of the first screen, its answer in plain words, and what to do about a no."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import pandas as pd

from pyvalid.analysis.calls.changes import QUANTITIES
from pyvalid.checks.lists import misfit, priors
from pyvalid.checks.lists.finding import Finding
from pyvalid.checks.lists.result import ListValidation
from pyvalid.support.wording import amount

_MOST_NAMED = 4


class Question(NamedTuple):
    words: str
    section: str
    answer: Callable[[Finding, ListValidation], str]
    advice: str


def _listed(names: Iterable[object]) -> str:
    every = [*dict.fromkeys(map(str, names))]
    return ", ".join(every[:_MOST_NAMED]) + f" and {len(every) - _MOST_NAMED:,} more" * (len(every) > _MOST_NAMED)


def _genes(table: pd.DataFrame) -> str:
    symbols = table.get("symbol", table.index)
    return _listed(
        each if isinstance(each, str) and each else gene for gene, each in zip(table.index, symbols, strict=True)
    )


def _title(test: object) -> str:
    return QUANTITIES[str(test)].title


def _in(finding: Finding, result: ListValidation) -> str:
    return ", ".join(filter(None, [result.group * bool(result.comparison.by), finding.scope]))


def _nuts(finding: Finding, result: ListValidation) -> str:
    table = finding.details
    genes = table[["group"]].reset_index().drop_duplicates()
    text = f"A slow, exact method (NUTS) redid {amount(len(genes), 'gene')}"
    text += f" of {finding.scope}" * bool(finding.scope) + ", among them the top calls" * bool(table["called"].any())
    if finding.verdict == "pass":
        text += ". The estimates, intervals and probabilities agree"
    else:
        for reading, tests in finding.with_verdict(finding.verdict).groupby("reading", sort=False).groups.items():
            text += f". In {' and '.join(map(_title, tests))}, {reading}"
    for words, rows in {"It differs for": table["off"] != "", "It could not settle": ~table["usable"]}.items():
        text += f". {words} {_genes(table[rows])}" if rows.any() else ""
    return text + "."


def _basics(finding: Finding, result: ListValidation) -> str:
    mu, delta = (finding.rows.loc[name] for name in ("mu", "delta"))
    text = f"The R package was run on one sample ({_in(finding, result)})."
    if finding.verdict == "inconclusive":
        return f"{text} It has too few counts to tell."
    text += (
        f" It agrees about the mean of {mu['agreeing']:.0%} of {mu['genes']} genes, and about the over-dispersion of "
        f"{delta['agreeing']:.0%} of {delta['genes']}."
    )
    ratio = f" The typical over-dispersion is {delta['typical_ratio']:.2f} times BASiCS's."
    return text + ratio * (delta["verdict"] == "fail")


def _misfit(finding: Finding, result: ListValidation) -> str:
    shape, samples = (finding.rows.loc[name] for name in (misfit.SHAPE, misfit.SAMPLES))
    text = f"The counts have the shape that it assumes in {1 - shape['odd'] / shape['judged']:.0%} of the genes"
    if shape["calls"]:
        text += (
            f", and in {shape['calls'] - shape['odd_calls']:,.0f} of {amount(shape['calls'], 'call')} of variability"
        )
    if not samples["odd"]:
        return text + (
            ". No sample stands apart." if samples["judged"] else ". Too few counts show whether a sample stands apart."
        )
    odd = result.samples[result.samples.filter(like="scatter").max(axis=1) > misfit.MOST_SCATTER]
    names = (f"'{name}'" + f" in {group}" * bool(result.comparison.by) for name, group in odd["group"].items())
    slight = " That is too small a part of the study to matter." * (samples["verdict"] == "pass")
    return f"{text}. Far from the other samples, in most genes: {_listed(names)}.{slight}"


def _priors(finding: Finding, result: ListValidation) -> str:
    table, failed = finding.details, finding.with_verdict("fail")
    text = f"Under each of {len(priors.ALTERNATIVES)} other assumptions, the calls that stay more likely true than "
    text += f"false are {(~table['lost']).sum():,} of the {len(table):,} tried."
    for test, row in failed.iterrows():
        lost = _genes(table[table["lost"] & (table["test"] == test)])
        text += f" In {_title(test)}, {lost} do not, above all if {priors.ALTERNATIVES[row['harshest']]}."
    return text


def _planted(finding: Finding, result: ListValidation) -> str:
    rows, where = finding.rows, _in(finding, result)
    shares = [
        f"{row['fdr']:.0%} of {amount(row['calls'], 'call')} in {_title(test)}"
        + " (too many)" * (row["verdict"] == "fail")
        for test, row in rows[rows["calls"] > 0].iterrows()
    ]
    unclear = " More trials, with check-calls, would tell whether that is within the stated share."
    unclear *= finding.verdict == "inconclusive"
    text = f"Known changes were planted in your cells{f' ({where})' * bool(where)}."
    return f"{text} The false shares were {', '.join(shares)}.{unclear}" if shares else f"{text} None was found."


QUESTIONS = {
    "nuts": Question(
        "Were the lists computed rightly?",
        "Against NUTS",
        _nuts,
        "The fast method is off for these counts, so treat the lists that it names as candidates. Please report it, "
        "with summary.json, which holds no counts.",
    ),
    "basics": Question(
        "Does BASiCS agree within one subject?",
        "Against BASiCS",
        _basics,
        "BASiCS finds the cells' sizes itself, so check any size factors of your own, and look for mixed cell types.",
    ),
    "misfit": Question(
        "Does the model describe these counts?",
        "The model's fit",
        _misfit,
        "Check the label and quality of any sample that stands apart. Where counts have another shape, as reads and "
        "mixed cell types do, look at a gene's cells before you trust a call of variability.",
    ),
    "priors": Question(
        "Do the calls hold under other priors?",
        "Other priors",
        _priors,
        "Calls that other priors undo need more subjects to confirm them.",
    ),
    "planted": Question(
        "Is the share of false calls as low as stated?",
        "Planted changes",
        _planted,
        "Expect more false calls than stated: check-calls finds a setting of --efdr that holds.",
    ),
}
