"""How often each kind of step is taken. Any schedule has the same target; these spend least on an effective draw."""

from typing import NamedTuple, Self

from pyvalid.models.backend.layout import Layout

# Below this many genes and cells together, the cost of a call matters and that of the matrix does not.
_SMALL = 1000
# With no more cells than this, sigma2 is the slowest parameter, and it moves only as often as the genes do.
_FEW_CELLS = 48
_MANY_GENES = 4000


class Schedule(NamedTuple):
    rounds: int
    """In one call. Large data take few, so that a fit stops soon after Ctrl-C."""
    sweeps: int
    """Of the genes, in a round. Each is a draw."""
    gene_steps: int
    """In a sweep."""
    cell_steps: int
    """In a round."""
    warmup: int
    """Sweeps over all chains."""
    draws_per_ess: float
    """How many draws the slowest parameter usually needs for an effective one."""
    sparing: bool = False
    """Whether there are so many genes that the steps of beta and of the cells, which pass over all, are costly."""

    @classmethod
    def of(cls, layout: Layout) -> Self:
        genes, cells = layout.genes, layout.cells
        if genes + cells < _SMALL:
            return cls(rounds=20, sweeps=1, gene_steps=3, cell_steps=3, warmup=960, draws_per_ess=8)
        # The steps of whichever there are fewer of cost little, so more are taken.
        gene_steps = 2 if genes > cells > _FEW_CELLS else 3
        sparing = genes > _MANY_GENES
        cell_steps = min(max(5, genes // cells), 6 if sparing else 9)
        return cls(4, 3, gene_steps, cell_steps, warmup=576, draws_per_ess=6, sparing=sparing)

    @property
    def stride(self) -> int:
        """Sweeps in one call."""
        return self.rounds * self.sweeps
