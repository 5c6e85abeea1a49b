"""The default evidence about variable genes: each sample's counts, with stray counts capped."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.analysis.calls.efdr import LEAST_CELLS
from pyvalid.analysis.variable.residuals import Residuals
from pyvalid.analysis.variable.shares import OVERALL, between_samples, share_table, split_variance, technical_noise
from pyvalid.data.counts import Counts
from pyvalid.study.cells.passes import Tallied, tally_counts
from pyvalid.support.errors import InputError
from pyvalid.support.wording import amount

INTERVAL = 0.99
_LEAST_COUNT = 4


@dataclass(frozen=True, eq=False)
class FromCounts:
    """Each gene's variability between the cells of one sample. The samples are the batches of ``counts``."""

    counts: Counts
    tallied: Tallied
    between: NDArray[np.float64]
    """Each gene's squared coefficient of variation between samples."""
    means: NDArray[np.float64]
    """(gene, sample) counts in a cell of average size."""
    residuals: Residuals
    unit: float
    """The count in such a cell that a mu of 1 stands for."""

    @classmethod
    def of(cls, counts: Counts, unit: float = 1.0) -> Self:
        if len(counts.cells) < len(counts.batches) + 1:
            raise InputError(
                f"Each of the {amount(len(counts.cells), 'cell')} is a subject or batch of its own, so nothing shows "
                "how cells vary within one. Name a column that holds each cell's donor, mouse or plate."
            )
        if (rare := _rare(counts)).all():
            raise InputError(f"No gene is seen in {LEAST_CELLS} cells, so none can be tested.")
        tallied = tally_counts(counts.matrix, counts.batch_codes)
        between, means = between_samples(tallied.tally)
        return cls(counts, tallied, between, means, Residuals.of(tallied.tally, np.log(means), ~rare), unit)

    @property
    def rare(self) -> NDArray[np.bool_]:
        return _rare(self.counts)

    @cached_property
    def estimates(self) -> pd.DataFrame:
        residuals, tally = self.residuals, self.tallied.tally
        low, middle, high = (residuals.epsilon(level) for level in (0.5 - INTERVAL / 2, 0.5, 0.5 + INTERVAL / 2))
        columns = {
            "mu": self.means @ tally.cells / tally.cells.sum() / self.unit,
            "delta": np.exp(residuals.log_delta(0.5)),
            "epsilon": middle,
            "epsilon_low": low,
            "epsilon_high": high,
        }
        return pd.DataFrame(columns, self.counts.genes)

    def tails(self, high: float, low: float) -> NDArray[np.float64]:
        return np.round(self.residuals.beyond(high, low), 6)  # the rest is rounding error

    def rank(self, genes: pd.DataFrame) -> list[NDArray]:
        """Genes above the trend by the low end of epsilon's interval, then the others by its high end.

        That order repeats between halves of the cells better than the order of the estimates does.
        """
        above = genes["epsilon"].to_numpy() > 0
        return [np.where(above, genes["epsilon_low"], genes["epsilon_high"]), above.astype(int)]

    @property
    def remarks(self) -> dict[str, NDArray]:
        return {
            "biological_share": self.shares[OVERALL, "biological"].to_numpy(),
            "strays": np.bincount(self.tallied.set_aside["gene"], minlength=len(self.counts.genes)),
            "one_cell": rests_on_one_cell(self.counts.matrix, self.tallied.size_factors),
        }

    @property
    def set_aside(self) -> pd.DataFrame:
        """Each stray count, and what it was lowered to."""
        table, counts = self.tallied.set_aside, self.counts
        return table.assign(gene=counts.genes[table["gene"]], cell=counts.cells[table["cell"]]).set_index("gene")

    @cached_property
    def technical(self) -> NDArray[np.float64]:
        """Each sample's squared coefficient of variation of capture."""
        spikes = self.counts.spike_counts.sum(axis=0)
        return technical_noise(self.tallied.size_factors, spikes, self.counts.batch_codes)

    @cached_property
    def shares(self) -> pd.DataFrame:
        tally, genes = self.tallied.tally, self.estimates
        mean, delta = genes["mu"].to_numpy() * self.unit, genes["delta"].to_numpy()
        technical = float(np.average(self.technical, weights=tally.cells))
        scopes = {OVERALL: split_variance(mean, delta, technical, self.between)}
        for at, label in enumerate(self.counts.batches if len(self.counts.batches) > 1 else []):
            own = tally.totals[:, at] / tally.cells[at]
            scopes[f"batch {label}"] = split_variance(own, delta, self.technical[at])
        return share_table(scopes, self.counts.genes)

    def trend(self, mu: NDArray) -> NDArray[np.float64]:
        """(3, mu): log delta, and the ends of its 95% interval."""
        trend, log_mu = self.residuals.trend, np.log(mu * self.unit)
        return trend(log_mu)[None, :] + np.outer([0, -1.96, 1.96], trend.sd(log_mu))


def _rare(counts: Counts) -> NDArray[np.bool_]:
    return np.diff(counts.matrix.indptr) < LEAST_CELLS


def rests_on_one_cell(matrix: sparse.csr_array, size_factors: NDArray) -> NDArray[np.bool_]:
    """Whether one count of 4 or more makes up most of a gene's sum of x (x - 1) / k, which is what shows delta."""
    pairs = matrix.astype(float)
    large = pairs.data >= _LEAST_COUNT
    pairs.data *= (pairs.data - 1) / size_factors[pairs.indices]
    total = pairs.sum(axis=1)
    pairs.data *= large
    return pairs.max(axis=1).toarray() > total / 2
