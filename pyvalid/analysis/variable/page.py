"""The report of ``variable``."""

from collections.abc import Callable
from functools import partial
from typing import Any

from pyvalid.analysis import trust
from pyvalid.analysis.calls import causes, partners
from pyvalid.analysis.calls.efdr import NOT_TESTED, WITHHELD
from pyvalid.analysis.calls.gene_panels import gene_plots
from pyvalid.analysis.calls.methods import of_rule, of_study
from pyvalid.analysis.variable import MEASURES, figures
from pyvalid.analysis.variable.lists import HIGH, LOW
from pyvalid.analysis.variable.result import Variable, VariableByGroup
from pyvalid.analysis.variable.shares import OVERALL
from pyvalid.report.charts import Chart
from pyvalid.report.methods import of_fit
from pyvalid.report.page import Answer, Page, Picture, Section, Table, file_names
from pyvalid.support.wording import amount

_CALLS = (
    "Each gene's over-dispersion (with the trend and its 95% interval, if one was fitted), the measure that is tested "
    "with its thresholds, and the probability of lying beyond the nearer one."
)
_SHARES = "How the average gene's variance divides, and the biological parts of each gene."
_CAPTIONS = {
    "genes": "Estimates, probabilities and calls. The most surely variable genes come first.",
    "lists": "The expected false discovery (efdr) and false negative (efnr) rates.",
    "shares": "Shares of each gene's variance: biological is between cells, and shot_noise is counting noise.",
    "partners": partners.CAPTION,
    "trend": "The fitted delta, with its 95% interval.",
    "strays": "Counts that the rest of their gene cannot explain, and the cap at which each was censored.",
    "handling": "Each sample's cells, its counts a cell, and its shares of foreign cells and of ambient RNA.",
    "foreign": "The cells that seem to be doublets with another type, or of another type.",
    "skipped": "Groups that have no result.",
}
_HEADERS = {"one_cell": "mostly from a single cell", "strays": "stray counts"}
_APPENDICES = {
    "partners": "Partners",
    "trend": "Trend",
    "strays": "Stray counts",
    "handling": "Handling",
    "foreign": "Foreign cells",
    "skipped": "Skipped groups",
}
_TAKE = "Take the genes by the column call in genes.csv, or give --into DATA.h5ad."
_MOST_BARS = 25


def page(result: Variable | VariableByGroup) -> Page:
    if isinstance(result, VariableByGroup):
        return _page_of_groups(result)
    fit, tables, untested = result.fit, _tables(result), _untested(result)
    meaning = "over-dispersion beyond the trend (epsilon)" if result.by == "epsilon" else "biological share"
    rule = (
        f"A gene is highly variable if its {meaning} is probably above {result.cuts[HIGH]:.3g}, and lowly variable if "
        f"it is probably below {result.cuts[LOW]:.3g}."
    )
    answers = [_subjects(result)]
    if fit is not None and not result.from_counts:
        answers += [trust.convergence_answer(fit), trust.MODEL_UNCHECKED]
    return Page(
        title="Variable genes",
        verdict=None,
        headline=" ".join(filter(None, [_found(result), _causes(result), str(result.rule)])),
        advice=" ".join([*_warnings(result), _TAKE]),
        answers=answers,
        design=result.study.read_back() if result.study and fit is None else (),
        terms=trust.GENE_TERMS,
        facts=[
            rule,
            *(f"Not tested: {number:,} ({reason})." for reason, number in untested.items()),
            *_strays(result),
            *([_size(result)] if fit is None else fit.facts()),
        ],
        sections=[
            Section(
                "Calls", [Picture("variable", _CALLS, partial(_draw_calls, result)), tables["genes"], tables["lists"]]
            ),
            Section(
                "Variance decomposition",
                [_technical(result), Picture("shares", _SHARES, partial(_draw_shares, result)), tables["shares"]],
            ),
            *(Section(title, [tables[name]]) for name, title in _APPENDICES.items() if name in tables),
        ],
        genes=gene_plots(result.study) if result.study else (),
        summary=_summary(result) | ({} if fit is None else {"converged": fit.converged}),
    )


def _page_of_groups(result: VariableByGroup) -> Page:
    tables, groups = _tables(result), result.groups
    first = next(iter(groups.values()))

    def pictures(name: str, caption: str, draw: Callable[[Variable, str], Chart]) -> list[Picture]:
        return [
            Picture(file, f"{group}. {caption}", partial(draw, own, group), scope={"group": group})
            for file, (group, own) in zip(file_names(name, groups), groups.items(), strict=True)
        ]

    found = [
        " ".join(filter(None, [f"{group}:", _found(own), _causes(own), _size(own)])) for group, own in groups.items()
    ]
    skipped = [f"Skipped {group}: {reason}" for group, reason in result.skipped.items()]
    return Page(
        title=f"Variable genes by {result.column}",
        verdict=None,
        headline=f"{amount(len(result.highly_variable), 'gene')} highly variable in at least one of "
        f"{amount(len(groups), 'group')}. {first.rule}",
        advice=" ".join([*skipped, _TAKE]),
        answers=[_subjects(max(groups.values(), key=lambda own: own.samples))],
        design=result.study.read_back() if result.study else (),
        terms=trust.GENE_TERMS,
        sections=[
            Section("Calls", [*pictures("variable", _CALLS, _draw_calls), tables["genes"]]),
            Section("Groups", [*found, tables["lists"]]),
            Section("Variance decomposition", [*pictures("shares", _SHARES, _draw_shares), tables["shares"]]),
            *(Section(title, [tables[name]]) for name, title in _APPENDICES.items() if name in tables),
        ],
        genes=gene_plots(result.study) if result.study else (),
        grouping=result.column,
        summary={
            "by": result.column,
            "efdr": first.rule.efdr,
            "groups": {group: _summary(own) for group, own in groups.items()},
            "skipped": result.skipped,
        },
    )


def _tables(result: Variable | VariableByGroup) -> dict[str, Table]:
    return {
        name: Table(name, _CAPTIONS[name] + f" {causes.CAPTION}" * ("cause" in table), table, _HEADERS)
        for name, table in result.tables.items()
    }


def _untested(result: Variable) -> dict[str, int]:
    return _reasons(result, NOT_TESTED)


def _reasons(result: Variable, call: str) -> dict[str, int]:
    return result.genes.loc[result.genes["call"] == call, "reason"].value_counts().to_dict()


def _summary(result: Variable) -> dict[str, Any]:
    rule = "counts" if result.from_counts else "basics"
    found = {"lists": result.lists.to_dict("index"), "not_tested": _untested(result)}
    return {"by": result.by, "rule": rule, "efdr": result.rule.efdr, "subjects": result.samples} | found


def _found(result: Variable) -> str:
    high, low, tested = len(result.highly_variable), len(result.lowly_variable), result.calls[HIGH].tested
    how = "" if result.from_counts else ", by BASiCS's rule"
    withheld = [f" Withheld {amount(count, 'call')}, as {why}." for why, count in _reasons(result, WITHHELD).items()]
    return f"{high:,} highly and {low:,} lowly variable genes, of {tested:,} tested{how}." + "".join(withheld)


def _causes(result: Variable) -> str:
    return causes.summary(result.genes[result.genes["call"] == HIGH], "highly variable")


def _size(result: Variable) -> str:
    cells = len(result.from_counts.group.members) if result.from_counts else 0
    return f"{amount(len(result.genes), 'gene')} in {amount(cells, 'cell')} of {amount(result.samples, 'sample')}."


def _subjects(result: Variable) -> Answer:
    question, samples = "Are differences between subjects left out?", result.samples
    if not result.from_counts:
        return Answer(question, "fail", "BASiCS's rule takes all cells alike, and believes every count.")
    if samples > 1:
        what = "samples" if result.fit is None else "batches"
        return Answer(question, "pass", f"Each gene has a mean of its own in each of the {samples:,} {what}.")
    advice = "give --subject COLUMN" if result.fit is None else "run `pyvalid variable COUNTS --subject COLUMN`"
    return Answer(question, None, f"All cells were taken as one sample. If they come from several, {advice}.")


def _strays(result: Variable) -> list[str]:
    if not result.from_counts:
        return []
    strays = result.genes["strays"]
    return [f"Capped {amount(strays.sum(), 'stray count')} in {amount((strays > 0).sum(), 'gene')}: see strays.csv."]


def _warnings(result: Variable) -> list[str]:
    if result.fit is None or result.from_counts:
        return []
    warnings = trust.convergence_warnings(result.fit)
    if "one_cell" not in result.genes:
        warnings.append(trust.NO_COUNTS)
    elif lone := int(result.genes.loc[result.highly_variable, "one_cell"].sum()):
        warnings.append(
            f"In {lone:,} of the highly variable genes most of the variation comes from a single cell, which may be a "
            "doublet. The column one_cell marks them, and the default rule caps such counts."
        )
    if result.by != "epsilon":
        warnings.append(
            f"These calls are by variance share (--by {result.by}), which also follows a gene's mean. Calls by epsilon "
            f"do not. {_technical(result)}"
        )
    return warnings


def _technical(result: Variable) -> str:
    """What the technical share rests on."""
    if result.from_counts:
        if result.from_counts.spike_totals.any():
            return "Technical noise is how far the spike-ins' totals vary between the cells of a sample."
        return (
            "Technical noise is how far the size factors vary between the cells of a sample. Without spike-ins that "
            "includes the cells' own sizes, so it is an upper limit."
        )
    if OVERALL not in result.shares:
        return "This fit's prior on s has inflated theta, so technical noise is taken from the spread of the cells' nu."
    return result.evidence.decomposition.caveat  # type: ignore[attr-defined]


def _draw_calls(result: Variable, group: str = "") -> Chart:
    title = f"{group}: variable genes" if group else "Variable genes"
    return figures.variability(result.genes, MEASURES[result.by], result.cuts, result.trend, title)


def _draw_shares(result: Variable, group: str = "") -> Chart:
    shares = result.evidence.shares if result.fit is not None else result.shares
    title = f"{group}: sources of variance" if group else "Sources of variance"
    return figures.decomposition(shares, result.genes, shares.columns.unique("scope")[:_MOST_BARS], title)


def methods(result: Variable | VariableByGroup) -> str:
    first = next(iter(result.groups.values())) if isinstance(result, VariableByGroup) else result
    model = of_fit(first.fit) if first.study is None and first.fit else of_study(first.study) if first.study else ""
    measure = (
        "residual over-dispersion (Eling et al. 2018)"
        if first.by == "epsilon"
        else "biological share of variance (Vallejos et al. 2015)"
    )
    groups = (
        {f" in {name}": own for name, own in result.groups.items()}
        if isinstance(result, VariableByGroup)
        else {"": first}
    )
    cuts = "; ".join(f"{own.cuts[HIGH]:.3g} and {own.cuts[LOW]:.3g}{where}" for where, own in groups.items())
    return (
        f"{model} Genes were called highly or lowly variable by the posterior probability that their {measure} lay "
        f"beyond a threshold ({cuts}). {of_rule(first.rule)}"
    )
