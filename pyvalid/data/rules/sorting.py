"""Which rows are genes and which columns are cells? It is decided here for every container, by names and by numbers."""

from collections.abc import Collection
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.data.assay import Assay, Tell
from pyvalid.data.rules import names as by_name
from pyvalid.data.rules.features import Features
from pyvalid.data.rules.screening import EDGE, Finding, Margin, Verdict, screen
from pyvalid.data.stored import StoredMatrix
from pyvalid.support.errors import InputError, some
from pyvalid.support.wording import amount


class Axis:
    """The would-be genes or cells, and those of them that are still taken for such."""

    def __init__(self, kind: Literal["gene", "cell"], names: pd.Index, keep: Collection[str], tell: Tell) -> None:
        self.kind, self.names, self.tell = kind, names, tell
        self.is_vouched = names.isin(keep)
        self.kept = np.ones(len(names), dtype=bool)
        self.is_annotation = np.zeros(len(names), dtype=bool)
        self.doubts: dict[str, str] = {}

    def leave_out(self, unwanted: NDArray[np.bool_], why: str) -> None:
        if (unwanted := unwanted & self.kept & ~self.is_vouched).any():
            lines = amount(unwanted.sum(), "row" if self.kind == "gene" else "column")
            self.tell(f"Left out {lines} {why}: {some(self.names[unwanted])}.")
            self.kept &= ~unwanted

    def leave_out_annotations(self, unwanted: NDArray[np.bool_], why: str) -> None:
        self.is_annotation |= unwanted & self.kept & ~self.is_vouched
        self.leave_out(unwanted, why)

    def judge(self, lines: sparse.sparray, positions: NDArray[np.intp], unseen: list[Margin]) -> None:
        """Act on the numbers of the lines at these positions."""
        if len(positions) < 3 or not lines.shape[1]:
            return
        unlike = by_name.unlike_genes if self.kind == "gene" else by_name.unlike_cells
        is_odd = unlike(self.names[positions])
        findings = {int(positions[at]): each for at, each in screen(lines, self.kind, is_odd, unseen).items()}
        for finding in dict.fromkeys(findings.values()):
            if finding.verdict is Verdict.LEAVE_OUT:
                alike = np.isin(np.arange(len(self.names)), [at for at, each in findings.items() if each == finding])
                self.leave_out_annotations(alike, f"whose values {finding.reason}")
        last_annotation = np.flatnonzero(self.is_annotation[: min(EDGE, len(self.names) // 2)]).max(initial=-1)
        for at in positions[is_odd & (positions < last_annotation)].tolist():
            findings.setdefault(at, Finding(Verdict.REFUSE, "stand among the annotations at the start of the table"))
        odd = positions[is_odd]
        for at in odd[by_name.mentions_summary(self.names[odd])].tolist():  # No number shows a sum of only some.
            if at not in findings or findings[at].verdict is Verdict.WARN:
                findings[at] = Finding(Verdict.REFUSE, "may sum up some of the others, as its name suggests")
        for at, (verdict, reason) in findings.items():
            if verdict is Verdict.REFUSE and not self.is_vouched[at]:
                self.doubts[self.names[at]] = reason
                self.kept[at] = False
            elif verdict is Verdict.WARN and not self.is_vouched[at]:
                self.tell(f"Warning: Is {self.names[at]!r} a {self.kind}? Its values {reason}. It is kept.")

    def refuse_doubts(self, place: str) -> None:
        for name, reason in self.doubts.items():
            others = f" So may {some([*self.doubts][1:])}." if len(self.doubts) > 1 else ""
            raise InputError(
                f"{name!r} in {place} may not be a {self.kind}: its values {reason}.{others} "
                f"If it is not one, give `leave_out={name!r}`. If it is, give `keep={name!r}`."
            )


def sort_lines(
    assay: Assay, features: Features, *, keep: Collection[str], leave_out: Collection[str], tell: Tell
) -> tuple[Axis, Axis]:
    """The genes and the cells. Of what was Counts already, only those that the user names are left out."""
    genes, cells = Axis("gene", assay.features.index, keep, tell), Axis("cell", assay.cells.index, keep, tell)
    genes.kept &= ~features.is_spike
    for axis in genes, cells:
        axis.leave_out(axis.names.isin(leave_out), "as asked")
    if assay.batch is not None:
        return genes, cells
    genes.leave_out(features.is_other_assay, "of antibodies or other features that are not genes")
    genes.leave_out(by_name.is_read_tally(genes.names), "of reads that belong to no gene")
    genes.leave_out_annotations(by_name.describes_cells(genes.names), "named like a fact about the cells")
    if not (described := by_name.describes_genes(cells.names)).all():
        cells.leave_out_annotations(described, "named like a fact about the genes")

    at, sample = assay.sample
    lines = sample[genes.kept][:, cells.kept[at]].T
    cells.judge(lines, at[cells.kept[at]], [_unsampled(assay, genes.kept, cells.kept, lines)])
    sample = sample[:, cells.kept[at]]
    # A row of totals may or may not cover the spike-ins, or all the other rows.
    covered = [np.zeros_like(genes.kept), features.is_spike, ~genes.kept & ~genes.is_annotation]
    genes.judge(sample[genes.kept], np.flatnonzero(genes.kept), [Margin.of(sample[rows]) for rows in covered])
    return genes, cells


def _unsampled(assay: Assay, is_gene: NDArray[np.bool_], is_cell: NDArray[np.bool_], sampled: sparse.sparray) -> Margin:
    """The margin of the cells outside the sample. A file is read through for it only if a cell might be their sum."""
    rest, margin = np.setdiff1d(np.flatnonzero(is_cell), assay.sample[0]), np.zeros((2, len(is_gene)))
    totals = np.nan_to_num(sampled.sum(axis=1), posinf=0)
    if isinstance(assay.matrix, StoredMatrix):
        for block in assay.matrix.blocks(rest) if totals.max(initial=0) > totals.sum() / 3 else ():
            margin += Margin.of(block)
    elif len(rest):
        chosen = np.isin(np.arange(len(is_cell)), rest).astype(float)
        margin += [np.nan_to_num(assay.matrix @ chosen, posinf=0), (assay.matrix > 0) @ chosen]
    return Margin(*margin[:, is_gene])
