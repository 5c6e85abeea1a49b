"""Data sets like the second paper's, whose own generator is not public."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from pyvalid.data.counts import Counts
from pyvalid.models import negative_binomial
from pyvalid.models.perturbation import SIMULATED_CELLS, SIMULATED_GENES
from pyvalid.models.perturbation.responses import RESPONSES
from pyvalid.models.simulation import check_size, write_h5ad
from pyvalid.support.errors import InputError
from pyvalid.support.files import PathLike
from pyvalid.support.options import public

_KINDS = ("nothing", "nothing", "linear_up", "linear_down", "switch_up", "switch_down")
_LARGEST_DOSE = 100.0
_COUNTS_PER_GENE = 1000 / 30


@dataclass(frozen=True, eq=False, repr=False)
class DoseSimulation:
    counts: Counts
    """The cell table has the columns ``dose`` and ``library``."""
    truth: pd.DataFrame
    """Each gene's ``kind``, ``model`` and parameters."""

    def save(self, path: PathLike, *, force: bool = False) -> Path:
        """Write an ``.h5ad`` file, with the truth as ``true_<name>`` in ``var``."""
        import anndata

        data = anndata.AnnData(self.counts.matrix.T.tocsr(), self.counts.cell_table, self.truth.add_prefix("true_"))
        return write_h5ad(data, path, force=force)

    def __repr__(self) -> str:
        return f"Simulated responses to the column dose: {self.counts}."


@public()
def simulate_doses(*, genes: int = SIMULATED_GENES, cells: int = SIMULATED_CELLS, seed: int = 0) -> DoseSimulation:
    """Simulate genes that respond to a dose.

    A third of them each follow Nothing, Linear and Switch, half of the last two up and half down.

    Parameters
    ----------
    genes, cells
        How many of each.
    seed
        The same seed gives the same data.

    Returns
    -------
    DoseSimulation
        The counts, with each cell's ``dose`` and ``library``, and each gene's true model and parameters.
    """
    if genes < 1 or cells < 2:
        raise InputError("A simulation needs a gene and two cells.")
    check_size(genes, cells)
    rng = np.random.default_rng(seed)
    kind = pd.Series(np.array(_KINDS)[np.arange(genes) * len(_KINDS) // genes])
    model = kind.str.split("_").str[0]
    beta = np.where(kind.str.endswith("up"), rng.uniform(1, 4, genes), rng.uniform(-0.9, -0.5, genes))
    truth = pd.DataFrame(
        {
            "kind": kind,
            "model": model,
            "freq": rng.dirichlet(np.full(genes, 5.0)),
            "beta": np.where(model == "nothing", np.nan, beta),
            "gamma": np.where(model == "switch", rng.uniform(0.2, 0.8, genes), np.nan),
            "dispersion": rng.lognormal(np.log(0.5), 0.5, genes),
        }
    ).set_axis(pd.Index([f"{name}_{number}" for number, name in enumerate(kind, 1)], name="gene"))
    p = rng.random(cells)
    p /= p.max()
    library = np.round(rng.lognormal(np.log(genes * _COUNTS_PER_GENE), 0.25, cells))
    matrix = np.empty((genes, cells), dtype=np.int64)
    for row, gene in enumerate(truth.to_dict("records")):
        curve = RESPONSES[gene["model"]]
        mean = library * gene["freq"] * curve.shape(p, *(gene[name] for name in curve.parameters))
        matrix[row] = negative_binomial.draw(mean, gene["dispersion"], rng)
    table = pd.DataFrame({"dose": np.expm1(p * np.log1p(_LARGEST_DOSE)), "library": library})
    return DoseSimulation(Counts.from_arrays(sparse.csr_array(matrix), genes=truth.index, cell_table=table), truth)
