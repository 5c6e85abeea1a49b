"""The fit of one group of cells, such as a cell type."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.polynomial import hermite_e
from numpy.typing import NDArray
from scipy import special

from pyvalid.study.artefacts.depth import allow_for_depth
from pyvalid.study.artefacts.handling import Handling
from pyvalid.study.cells.passes import Tallied
from pyvalid.study.cells.subset import Subset
from pyvalid.study.cells.tally import Tally
from pyvalid.study.design.matrix import Change, Design
from pyvalid.study.design.samples import Arrangement
from pyvalid.study.inference.estimates import Estimates, estimate
from pyvalid.study.inference.learning import LEAST_COUNTS, learn
from pyvalid.study.inference.marginals import Marginals
from pyvalid.study.inference.noise import noise_posterior, overall_change
from pyvalid.study.inference.screens import blocks, is_screen, learn_in_blocks
from pyvalid.study.model.mixed import Conditional
from pyvalid.study.model.priors import Priors, departure
from pyvalid.study.programs.finding import Programs
from pyvalid.study.shelf import release
from pyvalid.support.errors import InputError
from pyvalid.support.progress import Advance

FEW_COUNTS = f"fewer than {LEAST_COUNTS} counts in all"
LEAST_GENES = 10
QUANTILES = np.array([0.5, 0.025, 0.975])
"""An estimate, and the ends of its interval."""
_POINTS, _WEIGHTS = hermite_e.hermegauss(5)
# About this share of the time goes on learning the priors.
_LEARNING = 0.4


class Evidence(NamedTuple):
    """What the counts say about one change in one quantity, gene by gene, in natural logs."""

    marginal: Marginals
    """Its posterior under the wide prior, with any part that all genes share at its median."""
    sides: NDArray[np.float64]
    """(gene, 2): mu, delta or epsilon on the change's positive side and on its negative side, or the two responses."""
    errors: NDArray[np.float64] = np.zeros(1)
    probabilities: NDArray[np.float64] = np.ones(1)
    """A quadrature rule for the error of that median, which is the same error in every gene."""
    error_interval: NDArray[np.float64] = np.zeros(2)
    """The 95% interval of that error."""


@dataclass(frozen=True, eq=False)
class GroupFit:
    """Arrays over genes are of the ``fitted`` ones, unless they say otherwise."""

    design: Design
    members: NDArray[np.intp]
    """The positions of its cells among the study's."""
    fitted: NDArray[np.intp]
    """The positions of the genes that have enough counts."""
    tally: Tally
    priors: Priors
    estimates: Estimates
    set_aside: pd.DataFrame
    """A row for each stray count: its ``gene`` and ``cell`` (positions among the study's), ``count`` and ``cap``."""
    molecules: NDArray[np.float64]
    detected: NDArray[np.intp]
    """Of every gene of the study: its counts in all, and the cells that it is seen in."""
    notes: tuple[str, ...] = ()
    """Which samples and levels were left out."""
    handling: Handling | None = None
    """Its samples' depth, foreign cells and ambient RNA, if they were looked for."""
    subset: Subset | None = None
    """The counts of up to 20,000 of its cells, from which its programs are learned."""
    pooled: dict[str, NDArray[np.int8]] = field(default_factory=dict)
    """For each column that divides some sample, a code for each cell of the ``subset``."""

    @classmethod
    def of(cls, tallied: Tallied, arranged: Arrangement, advance: Advance = lambda done, total, note="": None) -> Self:
        """Learn the priors from all the genes, and then work out each gene's posterior. No cell is read.

        The tally is that of the genes with ``LEAST_COUNTS``.
        """
        design, enough = arranged.design, np.count_nonzero(tallied.molecules >= LEAST_COUNTS)
        if design.changes and enough < LEAST_GENES:
            raise InputError(
                f"Only {enough} genes have {LEAST_COUNTS} counts, and the priors are learned from at least "
                f"{LEAST_GENES}. Give all the genes, and name those to test with `genes`."
            )
        if not enough:
            raise InputError(f"No gene has {LEAST_COUNTS} counts, so none can be tested.")
        tally = allow_for_depth(tallied.tally)
        priors = learn_in_blocks(learn, tally, design) if is_screen(design) else learn(tally, design)

        def onwards(done: float, total: float, note: str = "") -> None:
            advance(_LEARNING + (1 - _LEARNING) * done / total, 1)

        onwards(0, 1)
        cells = tallied.subset
        return cls(
            design=design,
            members=np.flatnonzero(arranged.sample >= 0),
            fitted=tallied.genes,
            tally=tally,
            priors=priors,
            estimates=estimate(tally, design, priors, design.every_change, advance=onwards),
            set_aside=tallied.set_aside,
            molecules=tallied.molecules,
            detected=tallied.detected,
            notes=arranged.notes,
            pooled={name: codes[cells.positions] for name, codes in arranged.pooled.items()} if cells else {},
            subset=cells,
        )

    @property
    def sample(self) -> NDArray[np.integer]:
        """Each member's row in the design."""
        return self.tally.sample

    @property
    def size_factors(self) -> NDArray[np.float64]:
        return self.tally.size_factors

    @property
    def cells(self) -> Subset:
        """The ``subset``, for work that cannot do without it."""
        if self.subset is None:
            raise InputError("This study holds no single cells, which programs are found in. Give the counts.")
        return self.subset

    @cached_property
    def programs(self) -> Programs:
        return Programs.find(self.cells, self.tally.rough_delta)

    def spread(self, values: NDArray, fill: object = np.nan) -> NDArray:
        """Along the first axis, from the fitted genes to all."""
        full = np.full((len(self.molecules), *values.shape[1:]), fill, values.dtype)
        full[self.fitted] = values
        return full

    def with_changes(self, changes: Mapping[str, Change]) -> Self:
        """With the posterior of these changes too. Any that is new comes from the tally, and not from the cells."""
        if not (new := {name: change for name, change in changes.items() if name not in self.estimates.changes}):
            return self
        found = estimate(self.tally, self.design, self.priors, new)
        return replace(self, estimates=replace(self.estimates, changes=self.estimates.changes | found.changes))

    def refitted(self, genes: NDArray[np.intp], design: Design | None = None, priors: Priors | None = None) -> Self:
        """Some of the fitted genes alone, under another design of the same samples or under other priors."""
        tally, design, priors = self.tally.select(genes), design or self.design, priors or self.priors
        found = estimate(tally, design, priors, design.changes)
        return replace(
            self,
            design=design,
            fitted=self.fitted[genes],
            tally=tally,
            priors=priors,
            estimates=found,
            handling=self.handling and self.handling.select(genes),
            subset=None,
            pooled={},
        )

    def log_mu_at(self, rows: NDArray) -> NDArray[np.float64]:
        """(gene, row): log mu in a typical sample with that row of X."""
        return self.tally.level[:, None] + self.estimates.mean.coefficients @ rows.T

    def log_delta_at(self, rows: NDArray) -> NDArray[np.float64]:
        """The same for log delta, without the shifts."""
        level, log_mu, coefficients = self.tally.level, self.log_mu_at(rows), self.estimates.dispersion.coefficients
        own = coefficients[:, :-1] @ rows.T + coefficients[:, -1:] * departure(log_mu - level[:, None])
        return self.priors.expected(level, log_mu) + own

    @cached_property
    def shift_errors(self) -> NDArray[np.float64]:
        """The standard error of each sample's shift of log delta."""
        found = self.estimates.dispersion
        return (np.nansum(1 / (found.own_sd**2 + found.scales[:, :1] ** 2), axis=0) + 1e-6) ** -0.5

    @cached_property
    def _fitted_shifts(self) -> NDArray[np.float64]:
        """(2, coefficient): the regression of the shifts on X."""
        return self.priors.shifts @ self.design.pseudoinverse.T

    @cached_property
    def _blocks(self) -> dict[str, tuple[Design, Conditional]]:
        """In a screen, the block of levels that holds each comparison, and the posterior of its shifts' regression."""
        comparisons = dict(change.comparison for change in self.design.changes.values())
        found = blocks(self.design, comparisons) if is_screen(self.design) else []
        solved = [(design, self._noise_in(design, kept)) for design, kept in found]
        return {name: block for block in solved for name in block[0].contrasts}

    def _noise_in(self, design: Design, samples: NDArray[np.bool_] | slice = slice(None)) -> Conditional:
        depth = np.broadcast_to(self.priors.depth, len(self.shift_errors))
        return noise_posterior(design, self.priors.shifts[0, samples], self.shift_errors[samples], depth[samples])

    def noise(self, change: Change, probabilities: NDArray = QUANTILES) -> NDArray[np.float64]:
        """Posterior quantiles of the change in log delta that all genes share, in a gene of average expression."""
        if (block := self._blocks.get(change.comparison[0])) is None:
            return overall_change(self._noise_in(self.design), change.weights, probabilities)
        design, posterior = block
        own = next(each for each in design.every_change.values() if each.is_like(change))
        return overall_change(posterior, own.weights, probabilities)

    def evidence(self, name: str, change: Change) -> dict[str, Evidence]:
        """About the change of that name, in the mean, the over-dispersion and the residual over-dispersion."""
        release()
        marginals, rows, sides = self.estimates.changes[name], change.rows, change.sides
        middle, low, high, *nodes = self.noise(change, np.append(QUANTILES, special.ndtr(_POINTS)))
        # The shared change may differ between low and high genes, which matters little enough to be taken as known.
        tilt = change.weights @ self._fitted_shifts[1]
        shared = middle + tilt * self.priors.position(self.tally.level)[:, 1]
        positive = change.samples[change.signs > 0].sum() / change.samples.sum()
        log_delta = self.log_delta_at(rows) @ sides + np.outer(shared, [1 - positive, -positive])
        if change.is_interaction:  # The two responses share the average of their shifts.
            log_delta += sides.mean(axis=1) @ rows @ self._fitted_shifts[0]
        unlog: Any = np.asarray if change.is_interaction else np.exp  # a response stays a change in the log
        own = self.estimates.dispersion.coefficients[:, 1:-1] @ rows[:, 1:].T @ sides
        doubt = np.array(nodes) - middle, _WEIGHTS / _WEIGHTS.sum(), np.array([low, high]) - middle
        return {
            "mean": Evidence(marginals["mean"], unlog(self.log_mu_at(rows) @ sides)),
            "dispersion": Evidence(marginals["dispersion"].shifted(shared), unlog(log_delta), *doubt),
            "residual": Evidence(marginals["residual"], self.estimates.epsilon.centre[:, None] + own),
        }
