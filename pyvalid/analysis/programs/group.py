"""The programs of one group of cells, as tables."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.analysis.calls.adjusted import SIDES
from pyvalid.analysis.calls.causes import program_names, shown_names
from pyvalid.analysis.calls.symbols import with_symbols
from pyvalid.data.stream import CountStream
from pyvalid.study.cells.residuals import stream_residuals
from pyvalid.study.design.matrix import Change
from pyvalid.study.fit import StudyFit
from pyvalid.study.group import QUANTILES, GroupFit
from pyvalid.study.inference.replicates import across_subjects, sides_and_changes
from pyvalid.study.programs.finding import LEAST_LOADING
from pyvalid.study.programs.split import Split
from pyvalid.study.programs.variances import log_variances

GENES_LISTED = 10
# A program follows depth if its scores have this correlation with log size.
_FOLLOWS_DEPTH = 0.5
# It follows another group if this share of its leading genes are this many times as high there.
_MOST_MARKERS, _MARKER_FOLD = 0.7, 4
# Or if this share of them are markers of a kind of cell that the search for doublets looked for.
_SOME_MARKERS = 0.5


@dataclass(frozen=True, eq=False, repr=False)
class GroupPrograms:
    study: StudyFit
    fit: GroupFit

    @cached_property
    def gene_names(self) -> NDArray[np.object_]:
        """Of the fitted genes, as they are shown."""
        return shown_names(self.study.genes, self.study.symbols)[self.fit.fitted]

    @property
    def numbers(self) -> pd.Index:
        return pd.RangeIndex(1, len(self.fit.programs) + 1, name="program")

    @cached_property
    def names(self) -> list[str]:
        """As in the column ``cause``."""
        return program_names(self.fit, shown_names(self.study.genes, self.study.symbols))

    @cached_property
    def programs(self) -> pd.DataFrame:
        """A row for each program, the strongest first."""
        found, cells = self.fit.programs, self.fit.cells
        scores = found.whole_scores
        depth = scores @ cells.depth / (np.linalg.norm(scores, axis=1) * np.linalg.norm(cells.depth) + 1e-6)

        def listed(loadings: NDArray) -> str:
            top = np.argsort(-loadings, kind="stable")[:GENES_LISTED]
            return ", ".join(map(str, self.gene_names[found.genes[top[loadings[top] >= LEAST_LOADING / 2]]]))

        columns = {
            "genes": [*map(listed, found.loadings.T)],
            "opposed": [listed(np.where(each <= -LEAST_LOADING, -each, 0)) for each in found.loadings.T],
            "size": (np.abs(found.loadings) >= LEAST_LOADING).sum(axis=0),
            "strength": (found.loadings.astype(float) ** 2).sum(axis=0),
            "depth": depth.astype(float),
            "technical": [self._technical(at, each) for at, each in enumerate(depth)],
        }
        return pd.DataFrame(columns, self.numbers).astype(dict.fromkeys(["genes", "opposed", "technical"], str))

    def _technical(self, program: int, depth: float) -> str:
        """Why a program may be no biology of these cells, or "" if nothing suggests that."""
        genes = self.fit.fitted[self.fit.programs.leading(program, GENES_LISTED)]

        def level(group: GroupFit) -> NDArray[np.float64]:
            return (group.molecules[genes] + 1) / group.molecules.sum()

        folds = {
            name: np.quantile(level(other) / level(self.fit), 1 - _MOST_MARKERS)
            for name, other in self.study.groups.items()
        }
        others = [name for name, fold in folds.items() if fold == max(*folds.values(), _MARKER_FOLD)]
        if (handling := self.fit.handling) is not None and handling.partners and not others:
            marked = handling.markers[:, genes].mean(axis=1)
            others = [handling.partners[marked.argmax()]] * bool(marked.max() >= _SOME_MARKERS)
        return " and ".join(f"follows {each}" for each in others[:1] + ["depth"] * bool(abs(depth) > _FOLLOWS_DEPTH))

    @cached_property
    def log_variances(self) -> NDArray[np.float64]:
        """(program, sample)."""
        return log_variances(self.fit.programs, self.fit.cells, self.fit.tally.rough_delta)

    @property
    def samples(self) -> pd.DataFrame:
        """Each program's variance between the cells of each sample. Over all the cells it is roughly 1."""
        design = self.fit.design
        table = pd.DataFrame({"subject": design.subjects, "condition": design.conditions}, design.samples)
        variances = pd.DataFrame(np.exp(self.log_variances.T), table.index, self.numbers).add_prefix("program_")
        return pd.concat([table.assign(cells=self.fit.cells.sizes), variances], axis=1)

    def changed(self, fold: float) -> Iterator[tuple[Change, pd.DataFrame]]:
        """``programs`` for each change, with the variances on its two sides, and a test of a change beyond ``fold``."""
        design, columns = self.fit.design, ["first", "second", "log2_fold_change", "low", "high", "p_value"]
        changes = design.every_change.values()
        found = across_subjects(
            self.log_variances, np.sqrt(2 / self.fit.cells.sizes), design, sides_and_changes(changes)
        )
        for at, change in enumerate(changes):
            own = found.row(3 * at + 2)
            sizes = np.array([own.centre, *own.interval()]) / np.log(2)
            values = np.vstack([np.exp(found.centre[3 * at : 3 * at + 2]), sizes, own.p_value(np.log(fold))])
            table = pd.concat([self.programs, pd.DataFrame(values.T, self.numbers, columns)], axis=1)
            yield change, table.assign(**dict(zip(SIDES, change.labels, strict=True)))

    @cached_property
    def weights(self) -> pd.DataFrame:
        """(gene, program): the correlation of each fitted gene's residual with each program."""
        found, cells, genes = self.fit.programs, self.fit.cells, np.arange(len(self.fit.fitted))
        weights = np.empty((len(genes), len(found)))
        weights[found.genes] = found.loadings
        for block in cells.blocks(np.setdiff1d(genes, found.genes)):
            residuals = cells.residuals(block, self.fit.tally.rough_delta)
            weights[block] = (
                residuals @ found.scores.T / (len(cells.sample) * residuals.std(axis=1, keepdims=True) + 1e-6)
            )
        return pd.DataFrame(weights, self.study.genes[self.fit.fitted], self.numbers).add_prefix("weight_")

    @cached_property
    def genes(self) -> pd.DataFrame:
        """Each fitted gene's over-dispersion, its shared and its own part, and its weights. The most shared lead."""
        fit, weights = self.fit, self.weights.to_numpy()
        delta = np.exp(fit.estimates.trend + fit.estimates.epsilon.quantiles(QUANTILES[:1])[:, 0])
        given, whole, _ = Split.of(fit, np.arange(len(fit.fitted)), {}, trim=False).log_delta()
        own = np.exp((given if self.names else whole) - whole[:, :1])
        own = np.minimum(own, [[1, 1, np.inf]]) * delta[:, None]
        heaviest = np.column_stack([np.full(len(delta), LEAST_LOADING), np.abs(weights)]).argmax(axis=1)
        columns = {"mu": np.exp(fit.tally.level), "delta": delta, "shared": delta - own[:, 0]}
        columns |= dict(zip(["own", "own_low", "own_high"], own.T, strict=True)) | {
            "shared_share": 1 - own[:, 0] / delta
        }
        table = pd.DataFrame(columns, self.weights.index).assign(program=np.array(["", *self.names])[heaviest])
        table = with_symbols(pd.concat([table, self.weights], axis=1), self.study.symbols)
        return table.iloc[np.argsort(-(weights**2).sum(axis=1), kind="stable")]

    @cached_property
    def scores(self) -> pd.DataFrame:
        """(cell, program), for every cell of the group. They have a mean of 0 in each sample, and an sd of about 1.

        Programs are found net of depth, but a cell's score keeps what goes with its size, as the cell cycle does.
        """
        fit, found, tally = self.fit, self.fit.programs, self.fit.tally
        order = np.argsort(found.genes)
        genes, scores = found.genes[order], np.zeros((len(fit.members), len(found)), np.float32)
        if len(found):
            if len(fit.cells.sample) == len(fit.members):  # The study holds these counts itself, even when it is saved.
                stream = CountStream(self.study.group_counts(fit, genes))
            else:
                stream = self.study.counts().select(genes=fit.fitted[genes], cells=fit.members)
            log_factors = tally.covariates.select(genes).log_factors if tally.covariates else None
            chunks, mu, delta = (
                (chunk.matrix for chunk in stream.chunks()),
                np.exp(tally.log_mu[genes]),
                tally.rough_delta[genes, None],
            )
            for cells, residuals in stream_residuals(chunks, fit.sample, fit.size_factors, mu, delta, log_factors):
                scores[cells] = residuals.T @ found.weights[order]
        table = pd.DataFrame(scores, self.study.cells[fit.members], self.numbers).add_prefix("program_")
        return table - table.groupby(fit.sample).transform("mean")
