"""Power at other numbers of subjects and cells. Those subjects were never seen, so they are simulated.

Each gene keeps the level, the over-dispersion and the scales of the subject and sample effects that the multi-sample
model finds in the real counts, and the cells' size factors are drawn from the real ones.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.checks.calls.rules import OnCounts
from pyvalid.checks.calls.sizing import PowerCurve
from pyvalid.checks.calls.subjects import GROUPS
from pyvalid.checks.calls.trials import Trials, record_of
from pyvalid.data.counts import Counts
from pyvalid.models.negative_binomial import draw
from pyvalid.models.simulation import check_size
from pyvalid.replicates.runner import check_count
from pyvalid.support.errors import InputError

# The usual grid stops at these, beyond which a study takes long to simulate.
_MOST_SUBJECTS, _MOST_CELLS = 32, 10_000
# The further studies that go towards the power wanted stop at these.
_FARTHEST_SUBJECTS, _FARTHEST_CELLS = 64, 30_000


def own_size(trials: Trials) -> tuple[int, int]:
    """The subjects and the cells in each group of the real study."""
    levels = trials.subjects.levels
    return max(trials.subjects.replicates // levels, 1), len(trials.counts.cells) // levels


def study_sizes(trials: Trials, subjects: Sequence[int] | None, cells: Sequence[int] | None) -> list[tuple[int, int]]:
    """The subjects and the cells in each group of the studies to simulate. By default they lie about the real one's."""
    samples, (own, own_cells) = trials.subjects.replicates, own_size(trials)
    own_cells = min(own_cells, _MOST_CELLS)
    if samples == 1 and subjects is not None and max(subjects) > 1:
        raise InputError("These cells are one sample, so nothing shows how subjects differ. Leave out `subjects`.")
    more = [times * own for times in (2, 4) if samples > 1 and times * own <= _MOST_SUBJECTS]
    more = more or [own // 2] * (own > 3)
    sizes = list(product(subjects or [own, *more], cells or [max(own_cells // 2, 2), own_cells, 2 * own_cells]))
    for count, size in sizes:
        check_count(count, "`subjects`")
        if size < 2 or (size < count and subjects and cells):
            raise InputError(
                f"`cells` is the size of a whole group, so it must be at least 2 and `subjects`, not {size}."
            )
        check_size(len(trials.counts.genes), 2 * size)
    return [(count, size) for count, size in dict.fromkeys(sizes) if size >= count]


def further_sizes(curves: Iterable[PowerCurve], power: float) -> list[tuple[int, int]]:
    """Up to two larger studies, so that the size which reaches the power rests on simulations of about that size."""
    short = [(each.factor(power)[0], each) for each in curves if each.power(*each.sizes.max(axis=0))[0] < power]
    if not short:
        return []
    needed, curve = max(short, key=lambda each: each[0])
    (subjects, cells), largest = curve.own, curve.sizes[:, 1].max() / curve.own[1]
    far = min(needed, _FARTHEST_CELLS / cells, _FARTHEST_SUBJECTS / subjects if subjects > 1 else _FARTHEST_SUBJECTS)
    return [curve.size(each) for each in (far / 2, far) if each > 1.2 * largest]


@dataclass(frozen=True, eq=False)
class Plans:
    trials: Trials
    sizes: Sequence[tuple[int, int]]
    genes: pd.DataFrame
    """The ``parameters`` of a comparison, for the genes that have them."""
    shift_sd: float
    """Of the shift of log delta that all the genes of a sample share."""
    folds: NDArray[np.float64]
    """(2, gene) changes of mean and of over-dispersion. Every study has the same, so that they differ in size alone."""

    @classmethod
    def of(cls, trials: Trials, sizes: Sequence[tuple[int, int]], rng: np.random.Generator) -> Self:
        learned = OnCounts(trials.test.criteria).compare(trials.divided(rng))
        genes = learned.parameters.dropna(subset="log_mu")
        shift_sd = float(learned.samples["shift"].std())
        return cls(trials, sizes, genes, shift_sd, trials.changes.draw(len(genes), rng))

    def study(self, index: int, rng: np.random.Generator) -> dict[str, NDArray]:
        """Simulate and test the study of one size. It is paired if the real one is."""
        (subjects, cells), real = self.sizes[index], self.trials.counts
        sample = np.sort(np.arange(cells) % subjects)
        sample, group = np.concatenate([sample, sample + subjects]), np.repeat([0, 1], subjects)
        subject = np.arange(2 * subjects) % (subjects if self.trials.subjects.paired else 2 * subjects)
        log_mu, log_delta = (self._effects(layer, subject, rng) for layer in ("mean", "dispersion"))
        of_means, of_dispersions = np.log(self.folds)[..., None] * (1 - 2 * group)[None, None, :]
        log_mu += self.genes[["log_mu"]].to_numpy() + of_means / 2
        log_delta += self.genes[["log_delta"]].to_numpy() + np.maximum(of_dispersions, 0)
        log_delta += rng.normal(0, self.shift_sd, (1, len(group)))
        like = rng.integers(len(real.cells), size=len(sample))
        factors = self.trials.planter.size_factors[like]
        blocks = [
            sparse.csr_array(draw(np.outer(mu, factors[sample == at]), delta[:, None], rng, invert=True), dtype=int)
            for at, (mu, delta) in enumerate(zip(np.exp(log_mu.T), np.exp(log_delta.T), strict=True))
        ]
        counts = Counts.from_arrays(
            sparse.hstack(blocks),
            genes=self.genes.index,
            spike_counts=real.spike_counts[:, like],
            molecules=real.molecules,
            cell_table=pd.DataFrame({"group": np.take(GROUPS, group[sample]), "subject": subject[sample]}),
        )
        return record_of(self.trials.test(counts, rng), *self.folds) | {
            "count": np.exp(self.genes["log_mu"].to_numpy())
        }

    def _effects(self, layer: str, subject: NDArray[np.intp], rng: np.random.Generator) -> NDArray[np.float64]:
        """(gene, sample) random effects. A study of one sample shows none."""
        total = np.zeros((len(self.genes), len(subject)))
        own = np.arange(len(subject))
        for effect, unit in {"sample": own, "condition": own, "subject": subject}.items():
            if len(self.trials.subjects.subject) > 1 and (name := f"{layer}_{effect}_sd") in self.genes:
                total += self.genes[[name]].to_numpy() * rng.normal(size=total.shape)[:, unit]
        return total
