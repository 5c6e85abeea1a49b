"""The report of ``programs``."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from pyvalid.analysis.calls.efdr import NO_CALL
from pyvalid.analysis.calls.gene_panels import gene_plots
from pyvalid.analysis.calls.marking import scope
from pyvalid.analysis.calls.methods import of_rule, of_study
from pyvalid.analysis.programs import LEAST_CORRELATION, figures
from pyvalid.analysis.programs.group import GroupPrograms
from pyvalid.analysis.programs.result import FoundPrograms
from pyvalid.report.page import Page, Picture, Section, Table, file_names
from pyvalid.support.wording import amount

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PAIRS_SHOWN, _MOST_FIGURES, _TOP_GENES, _MOST_TOLD = 2000, 12, 100, 3
_PARTNERS_SHOWN = 3
_TITLES = {
    "programs": "The leading genes of each program",
    "variances": "Each program's variance, sample by sample",
    "shared": "How much of each gene's over-dispersion programs explain",
}
_TERMS = {
    "program": "a set of genes that rise and fall together from cell to cell within a sample",
    "sample": "the cells of one subject in one condition",
    "delta": "a gene's over-dispersion: how much more it varies from cell to cell than counting alone explains",
    "residual": "how far a cell's count lies from what its sample and its size lead one to expect, in sds",
}
_PROGRAMS = (
    "Each program's leading genes, and those that fall as they rise. size counts its genes, strength is the sum of "
    "their squared weights, and depth is the correlation of its scores with the cells' log sizes."
)
_CHANGES = " first and second are its variances in the level and in the reference, and the change has a 95% interval."
_GENES = (
    "Each gene's delta, as the part that programs explain and its own, and its weight in each program. Scores are "
    "noisy in shallow cells, so the shared part is rather too low than too high."
)


def page(result: FoundPrograms) -> Page:
    by, condition = result.study.settings["by"], result.condition

    def pictures(name: str, caption: str, draw: Callable[[GroupPrograms], "Figure"]) -> list[Picture]:
        drawn = [label for label, group in result.groups.items() if group.names][:_MOST_FIGURES]
        return [
            Picture(
                file if by else name,
                f"{label}. " * bool(by) + caption,
                partial(draw, result.groups[label]),
                _TITLES[name] + f", in {label}" * bool(by),
                scope(result.study, label),
            )
            for file, label in zip(file_names(name, drawn), drawn, strict=True)
        ]

    strongest = f"The leading genes of each program, up to the {figures.MOST_PANELS}th. Grey ones look technical."
    samples = Table("samples", "Each program's variance between the cells of each sample.", result.samples)
    changes = pictures("variances", "A point for each sample.", partial(figures.variances, condition=condition or ""))
    pairs = (
        f"Correlations of residuals, with 95% intervals. Counting noise keeps each under about its ceiling. prob is "
        f"that of a {'change' if condition else 'correlation'} beyond {LEAST_CORRELATION}. The file has "
        f"all {len(result.pairs):,} rows, and this table the {min(len(result.pairs), _PAIRS_SHOWN):,} surest and each "
        f"gene's {_PARTNERS_SHOWN} surest."
    )
    facts = [f"{name}: " * bool(by) + _facts(group) for name, group in result.groups.items()]
    return Page(
        title="Genes that vary together",
        verdict=None,
        headline=_headline(result),
        advice=" ".join([*_warnings(result), "Give --into DATA.h5ad for each cell's scores and each gene's weights."]),
        terms=_TERMS,
        design=result.study.read_back(),
        facts=[*facts * (len(facts) == 1), str(result.rule)],
        sections=[
            Section(
                "Programs",
                [
                    *pictures("programs", strongest, figures.weights),
                    Table("programs", _PROGRAMS + _CHANGES * bool(condition), result.programs),
                ],
            ),
            Section("Samples", [*changes * bool(condition), samples]),
            Section(
                "Shared and own",
                [*pictures("shared", "Each gene's shared part.", figures.split), Table("genes", _GENES, result.genes)],
            ),
            Section("Pairs", [Table("pairs", pairs, _surest(result.pairs))]),
            *[Section("Groups", facts)] * (len(facts) > 1),
        ],
        genes=gene_plots(result.study),
        grouping=by or "group",
        summary={
            "programs": result.programs.reset_index().to_dict("records"),
            "pairs": {"tested": len(result.pairs), "called": _called(result.pairs)},
            "skipped": dict(result.study.skipped),
        },
    )


def _surest(pairs: pd.DataFrame) -> pd.DataFrame:
    """The pairs that the page holds, so that every gene's own page has its partners in each group."""
    ranked = pairs.loc[pairs["prob"].round(6).sort_values(ascending=False, kind="stable").index].reset_index(drop=True)
    ends = pd.concat(ranked.filter(["group"]).assign(gene=ranked[end]) for end in ("gene", "partner")).sort_index()
    leading = ends.groupby([*ends]).head(_PARTNERS_SHOWN).index
    return ranked[(ranked.index < _PAIRS_SHOWN) | ranked.index.isin(leading)]


def _called(table: pd.DataFrame) -> int:
    return int((table["call"] != NO_CALL).sum())


def _first(phrases: list[str]) -> str:
    rest = len(phrases) - _MOST_TOLD
    return "; ".join(phrases[:_MOST_TOLD]) + f"; and so for {rest:,} more in programs.csv" * (rest > 0)


def _name(result: FoundPrograms, number: int, row: pd.Series) -> str:
    return result.group(row.get("group")).names[number - 1] + (f" of {row['group']}" if "group" in row else "")


def _headline(result: FoundPrograms) -> str:
    count, table = sum(len(group.names) for group in result.groups.values()), result.programs
    found = f"Found {amount(count, 'program')}" + f" in {len(result.groups)} groups" * (len(result.groups) > 1) + "."
    pairs = f"{_called(result.pairs):,} of {amount(len(result.pairs), 'pair')} of genes"
    if result.condition is None:
        strongest = (f"The strongest is {_name(result, 1, table.iloc[table['strength'].argmax()])}.",) if count else ()
        return " ".join([found, *strongest, f"{pairs} are correlated."])
    changed = [
        f"{_name(result, number, row)} is {row['call']}" for number, row in table[table["call"] != NO_CALL].iterrows()
    ]
    variance = (
        f"The variance of {_first(changed)}." if changed else f"None is called as changed with {result.condition}."
    )
    return " ".join([found, *[variance] * bool(count), f"The correlation changes in {pairs}."])


def _warnings(result: FoundPrograms) -> list[str]:
    table = result.programs[result.programs["technical"] != ""]
    technical = [*dict.fromkeys(f"{_name(result, number, row)} {row['technical']}" for number, row in table.iterrows())]
    warnings = [f"May be technical: {_first(technical)}."] * bool(technical)
    if any(len(group.fit.cells.sizes) == 1 for group in result.groups.values()):
        warnings.append(
            "All cells were taken as one sample, so differences between subjects pass for programs. Give --subject."
        )
    return warnings


def _facts(group: GroupPrograms) -> str:
    cells, members = len(group.fit.cells.sample), len(group.fit.members)
    share = group.genes.loc[(group.genes["delta"] * group.genes["mu"]).nlargest(_TOP_GENES).index, "shared_share"]
    genes, samples = len(group.fit.programs.genes), len(group.fit.cells.sizes)
    return (
        f"{amount(len(group.names), 'program')} among the {amount(genes, 'most variable gene')}, from "
        f"{f'{cells:,} of the ' * (cells < members)}{amount(members, 'cell')} in {amount(samples, 'sample')}. They "
        f"explain {group.genes['shared_share'].median():.0%} of the median gene's delta, and {share.median():.0%} in "
        f"the {len(share)} genes that vary most."
    )


def methods(result: FoundPrograms) -> str:
    changes = (
        " Changes in each program's variance were tested by moderated t tests with the subjects as replicates, at a "
        f"false discovery rate of {result.rule.efdr * 100:g}% (Benjamini and Hochberg 1995)."
    ) * bool(result.condition)
    return (
        f"{of_study(result.study)} Programs, which are sets of genes that vary together between the cells of a "
        f"sample, and the correlations of pairs of genes were found from the cells' residuals under that model."
        f"{changes} Pairs were called by the posterior probability of a "
        f"{'change in ' * bool(result.condition)}correlation beyond {LEAST_CORRELATION}. "
        f"{of_rule(result.rule, 'pairs')}"
    )
