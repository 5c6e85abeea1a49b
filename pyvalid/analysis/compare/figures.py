"""The figures of ``compare``, and their places in its report."""

from collections.abc import Sequence
from functools import partial

from pyvalid.analysis.calls import gene_panels
from pyvalid.analysis.compare.group import GroupComparison
from pyvalid.report.charts import Chart
from pyvalid.report.page import Picture, Section
from pyvalid.report.style import cut

type Named = Sequence[tuple[str, GroupComparison]]
"""Groups, each with its name, which is empty if there is only one."""

_TOP_GENES = {"residual": 2, "mean": 2, "dispersion": 2}
_MOST_PANELS = 24


def by_sample(genes: Sequence[tuple[GroupComparison, str, str]], condition: str = "") -> Chart:
    """Two panels for each gene, which comes with its group and with a note for its title."""
    panels = []
    for group, gene, note in genes:
        title = "\n".join(map(cut, ", ".join(filter(None, [group.symbol(gene), note])).splitlines()))
        panels += gene_panels.by_sample(group.fit, group.fitted_position(gene), condition, title)
    size = (2.5, 2.5) if len(genes) > 1 else (3.3, 2.8)
    return Chart("Mean and over-dispersion, sample by sample", panels, 4, size)


def noise(groups: Named, condition: str = "") -> Chart:
    """For each group, with its title, the factor by which each sample's typical over-dispersion is off the average."""
    label = "delta over the average"
    panels = [
        gene_panels.sample_panel(each.design, condition, label, each.priors.shifts[0], each.fit.shift_errors, cut(name))
        for name, each in groups
    ]
    return Chart("Overall noise of each sample", panels, 4, (2.6, 2.6) if len(groups) > 1 else (3.8, 2.8))


def noise_picture(groups: Named, condition: str = "") -> Picture:
    caption = "Each sample's over-dispersion in the typical gene, over the average of the samples."
    return Picture("noise", caption, partial(noise, groups[:_MOST_PANELS], condition))


def gene_sections(groups: Named, condition: str = "") -> list[Section]:
    """The surest and largest calls of each test, sample by sample. There is no section if there are no calls."""
    top: dict[tuple[str, str], tuple[GroupComparison, str, str]] = {}
    for test, count in _TOP_GENES.items():
        calls = [
            (round(row["prob"], 6), abs(row[outcomes[test].quantity.change]), name, str(gene), group)
            for name, group in groups
            for outcomes in group.contrasts.values()
            if outcomes[test].calls.called.any()
            for gene, row in outcomes[test].ranked.head(min(3 * count, outcomes[test].calls.called.sum())).iterrows()
        ]
        fresh = [call[2:] for call in sorted(calls, key=lambda call: call[:2], reverse=True) if call[2:4] not in top]
        for name, gene, group in fresh[:count]:
            top[name, gene] = group, gene, f"{test} call\n{name}".strip()
    caption = (
        "The top calls, with a point and a 95% interval for each sample, from its own cells alone. Lines join the "
        "samples of one subject. The search at the top of the page shows any other gene."
    )
    picture = Picture("genes", caption, partial(by_sample, [*top.values()], condition))
    return [Section("Top genes", [picture])] if top else []
