"""Two simulated groups of cells that differ in known genes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from pyvalid.errors import InputError
from pyvalid.models.basics import Basics
from pyvalid.models.model import Values
from pyvalid.models.simulation import Simulation, simulate
from pyvalid.models.trend import design_matrix

if TYPE_CHECKING:
    from anndata import AnnData

CHANGED = 0.1
FOLDS = (2.0, 3.0, 4.0)
CONDITIONS = ("control", "treated")


@dataclass(frozen=True)
class Changes:
    """One share of the genes changes in mean, and another of the same size in over-dispersion."""

    share: float = CHANGED
    folds: Sequence[float] = FOLDS
    """The sizes of the changes. Each is as common as the others, and as often up as down."""

    def __post_init__(self) -> None:
        if not 0 <= self.share <= 0.5:
            raise InputError(f"--changed is a share of the genes from 0 to 0.5, not {self.share}.")
        if not (len(self.folds) and all(1 < fold <= 1000 for fold in self.folds)):
            raise InputError(f"Each --fold must be above 1 and at most 1,000, not {list(self.folds)}.")

    def plant(self, model: Basics, values: Values, rng: np.random.Generator) -> tuple[Values, pd.DataFrame]:
        """Changed values, and each gene's ``mean_fold`` and ``dispersion_fold`` (changed over original).

        With the regression, a gene whose mean changes keeps its epsilon, so its delta follows the trend.
        """
        size = len(values["mu"])
        count, order = int(self.share * size + 1e-9), rng.permutation(size)
        factors = np.ones((2, size))
        for row, genes in zip(factors, (order[:count], order[count : 2 * count]), strict=True):
            row[genes] = np.resize([factor for fold in self.folds for factor in (fold, 1 / fold)], count)
        changed = {**values, "mu": values["mu"] * factors[0], "delta": values["delta"] * factors[1]}
        if model.regression:
            # Beyond the genes that it was fitted to the trend is a guess, so it is held level there.
            before = np.log(values["mu"], dtype=float)
            after = np.clip(before + np.log(factors[0]), before.min(), before.max())
            bases = [design_matrix(log_mu, model.priors.locations, model.priors.width) for log_mu in (before, after)]
            changed["delta"] = changed["delta"] * np.exp(values["beta"] @ (bases[1] - bases[0]))
            changed["epsilon"] = values["epsilon"] + np.log(factors[1])
        return changed, pd.DataFrame({"mean_fold": factors[0], "dispersion_fold": factors[1]})


@dataclass(frozen=True, eq=False, repr=False)
class Groups(Simulation):
    """Cells whose ``condition`` is control or treated. ``truth`` has the genes' values in the control."""

    changes: pd.DataFrame
    """Each gene's ``mean_fold`` and ``dispersion_fold``: treated over control."""

    def to_anndata(self) -> "AnnData":
        data = super().to_anndata()
        data.var = data.var.join(self.changes.add_prefix("true_"))
        return data

    def __repr__(self) -> str:
        mean, dispersion = (self.changes != 1).sum()
        return (
            f"{super().__repr__()}\nThe column condition is {' or '.join(CONDITIONS)}. They differ in the mean of "
            f"{mean:,} genes and in the over-dispersion of {dispersion:,} others."
        )


def simulate_groups(*, changed: float = CHANGED, folds: Sequence[float] = FOLDS, **options: Any) -> Groups:
    """As ``simulate``, but every second cell is treated, and some genes differ there by one of ``folds``.

    The share ``changed`` of the genes differ in mean, and as many others in over-dispersion.
    """
    changes, control = Changes(changed, folds), simulate(**options)
    assert isinstance(control.model, Basics)
    counts, rng = control.counts, np.random.default_rng([options.get("seed", 0), 1])
    values, planted = changes.plant(control.model, control.truth, rng)
    treated = np.arange(len(counts.cells)) % 2
    others = control.model.draw_counts(values, counts, rng)
    matrix = sparse.csr_array(np.where(treated, others.matrix.toarray(), counts.matrix.toarray()))
    table = counts.cell_table.assign(condition=pd.Categorical.from_codes(treated, CONDITIONS))
    return Groups(
        replace(counts, matrix=matrix, cell_table=table), control.truth, control.model, planted.set_axis(counts.genes)
    )
