"""Two simulated groups of cells that differ in known genes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import TYPE_CHECKING, Unpack, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.analysis.differential import CHANGED, FOLDS
from pyvalid.data.counts import Counts
from pyvalid.models import negative_binomial
from pyvalid.models.basics.model import Basics, ModelOptions
from pyvalid.models.basics.trend import design_matrix
from pyvalid.models.model import Values
from pyvalid.models.simulation import Simulation, simulate
from pyvalid.support.errors import InputError
from pyvalid.support.options import options_of, public

if TYPE_CHECKING:
    from anndata import AnnData

CONDITIONS = ("control", "treated")
# Intercept and slope of log delta. A trend from the prior rises as often as it falls, and may take delta past 100.
_TREND = np.array([0.5, -0.5])
# The sd of a gene's log mu, and of its log delta, between donors.
_DONOR_SD = 0.2


@dataclass(frozen=True)
class Changes:
    """One share of the genes changes in mean, and another of the same size in over-dispersion."""

    share: float = CHANGED
    folds: Sequence[float] = FOLDS
    """The sizes of the changes. Each is as common as the others, and as often up as down."""

    def __post_init__(self) -> None:
        if not 0 <= self.share <= 0.5:
            raise InputError(f"`changed` is a share of the genes from 0 to 0.5, not {self.share}.")
        if not (len(self.folds) and all(1 < fold <= 1000 for fold in self.folds)):
            raise InputError(f"Each of `folds` must be above 1 and at most 1,000, not {list(self.folds)}.")

    def draw(self, size: int, rng: np.random.Generator) -> NDArray[np.float64]:
        """(2, gene): the factors by which each of ``size`` genes changes in mean, and in over-dispersion."""
        count, order = int(self.share * size + 1e-9), rng.permutation(size)
        factors = np.ones((2, size))
        for row, genes in zip(factors, (order[:count], order[count : 2 * count]), strict=True):
            row[genes] = np.resize([factor for fold in self.folds for factor in (fold, 1 / fold)], count)
        return factors

    def plant(self, model: Basics, values: Values, rng: np.random.Generator) -> tuple[Values, pd.DataFrame]:
        """Changed values, and each gene's ``mean_fold`` and ``dispersion_fold`` (changed over original).

        With the regression, a gene whose mean changes keeps its epsilon, so its delta follows the trend.
        """
        factors = self.draw(len(values["mu"]), rng)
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
        for name, folds in self.changes.items():
            data.var[f"true_{name}"] = folds
        return data

    def __repr__(self) -> str:
        mean, dispersion = (self.changes != 1).sum()
        return (
            f"{super().__repr__()}\nThe column condition is {' or '.join(CONDITIONS)}. They differ in the mean of "
            f"{mean:,} genes and in the over-dispersion of {dispersion:,} others."
        )


@options_of(simulate)
class SimulateOptions(ModelOptions, total=False):
    genes: int
    cells: int
    spikes: int
    batches: int
    seed: int


@public()
def simulate_groups(
    *,
    changed: float = CHANGED,
    folds: Sequence[float] = FOLDS,
    subjects: int | None = None,
    **options: Unpack[SimulateOptions],
) -> Groups:
    """As ``simulate``, but every second cell is treated, and some genes differ there by one of ``folds``.

    With the regression, delta falls with the square root of mu.

    Parameters
    ----------
    changed
        The share of the genes that differ in mean. As many others differ in over-dispersion.
    folds
        The sizes of the changes. Each is as common as the others, and as often up as down.
    subjects
        Deal the cells out to this many donors, in the column ``donor``. Half of them are treated, and each gene's mean
        and over-dispersion differ between them by about a fifth, as in blood cells.

    Returns
    -------
    Groups
        The counts, the true values in the control, and each gene's changes.
    """
    changes, drawn = Changes(changed, folds), simulate(**options)
    model, like, truth = cast(Basics, drawn.model), drawn.counts, dict(drawn.truth)
    if model.regression:
        truth["beta"] = np.pad(_TREND, (0, model.priors.k - len(_TREND)))
        truth["delta"] = np.exp(_TREND[0] + _TREND[1] * np.log(truth["mu"]) + truth["epsilon"])
    rng = np.random.default_rng([options.get("seed", 0), 1])
    values, planted = changes.plant(model, truth, rng)
    cells = np.arange(len(like.cells))
    donor = cells if subjects is None else cells % _checked(subjects, len(cells))
    table = like.cell_table.assign(condition=pd.Categorical.from_codes(donor % 2, CONDITIONS))
    effects = None
    if subjects is not None:
        table["donor"] = pd.Categorical.from_codes(donor, [f"donor_{number + 1}" for number in range(subjects)])
        effects = rng.lognormal(0, _DONOR_SD, (2, len(like.genes), subjects))[..., donor]
    matrix = np.where(donor % 2, *(_draw(model, each, like, effects, rng) for each in (values, truth)))
    counts = replace(like, matrix=sparse.csr_array(matrix), cell_table=table)
    return Groups(counts, truth, model, planted.set_axis(like.genes))


def _checked(subjects: int, cells: int) -> int:
    if not (isinstance(subjects, Integral) and 2 <= subjects <= cells):
        raise InputError(f"`subjects` must be a whole number from 2 to the {cells:,} cells, not {subjects!r}.")
    return subjects


def _draw(model: Basics, values: Values, like: Counts, effects: NDArray | None, rng: np.random.Generator) -> NDArray:
    """(gene, cell) counts, with the mean and the over-dispersion multiplied by any ``effects``."""
    if effects is None:
        return model.draw_counts(values, like, rng).matrix.toarray()
    mean, delta = model.predict(values, like)
    return negative_binomial.draw(mean * effects[0], delta * effects[1], rng)
