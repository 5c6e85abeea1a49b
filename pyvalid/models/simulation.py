"""Simulated data sets with their true parameters."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd
from scipy import sparse

from pyvalid.data.counts import Counts
from pyvalid.models import SIZES
from pyvalid.models.basics.model import TAME_REGRESSION, Basics, ModelOptions
from pyvalid.models.model import Model, Values, derived_blocks
from pyvalid.support.errors import InputError
from pyvalid.support.files import PathLike, writing
from pyvalid.support.hdf5_output import write_anndata
from pyvalid.support.memory import require_memory
from pyvalid.support.options import public

if TYPE_CHECKING:
    from anndata import AnnData

# Without a preset the data resemble a plate experiment: no empty cells, and counts that span orders of magnitude.
PLATE_LIKE = {"mu_mu": 2.5, "s2_mu": 1.5, "a_s": 10.0, "b_s": 20.0, "a_theta": 4.0, "b_theta": 20.0}
_PLATE_LIKE_P_PHI = 10.0
_MOST_ENTRIES = 2e8


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """Counts, and the model and parameter values that made them."""

    counts: Counts
    truth: Values
    model: Model

    @classmethod
    def draw(cls, model: Model, like: Counts, rng: np.random.Generator) -> "Simulation":
        """One draw from the joint distribution of a resolved model."""
        truth = model.draw_prior(like, rng)
        return cls.of(model.draw_counts(truth, like, rng), truth, model)

    @classmethod
    def of(cls, counts: Counts, truth: Values, model: Model) -> "Simulation":
        """Derived blocks are worked out again, since they may depend on these counts."""
        if derived := derived_blocks(model):
            sampled = {name: np.asarray(truth[name])[None, None] for name in truth if name not in derived}
            truth = {
                **truth,
                **{name: np.asarray(each)[0, 0] for name, each in model.completed(sampled, counts).items()},
            }
        return cls(counts, truth, model)

    def to_anndata(self) -> "AnnData":
        """Cells by genes and spike-ins, with each true value as ``true_<name>`` in ``var``, ``obs`` or ``uns``."""
        import anndata

        counts = self.counts
        genes, cells = pd.DataFrame(index=counts.genes), counts.cell_table.assign(batch=pd.Categorical(counts.batch))
        rest: dict[str, Any] = {"model": json.dumps(self.model.describe())}
        for name, value in self.truth.items():
            dims = self.model.parameters[name].dims
            (genes if dims == ("gene",) else cells if dims == ("cell",) else rest)[f"true_{name}"] = value
        features = pd.concat([genes, counts.molecules.to_frame()]) if counts.has_spikes else genes
        matrix = sparse.vstack([counts.matrix, sparse.csr_array(counts.spike_counts)]).T.tocsr()
        return anndata.AnnData(matrix, obs=cells, var=features, uns=rest)

    def save(self, path: PathLike, *, force: bool = False) -> Path:
        """Write an ``.h5ad`` file."""
        return write_h5ad(self.to_anndata(), path, force=force)

    def __repr__(self) -> str:
        return f"Simulated from {self.model}: {self.counts}."


def simulation_model(*, spikes: bool, **options: Unpack[ModelOptions]) -> Basics:
    """A BASiCS model none of whose priors depend on data. ``priors`` override every default here."""
    chosen = {} if options.get("preset") else PLATE_LIKE | ({"p_phi": _PLATE_LIKE_P_PHI} if spikes else {})
    tame = TAME_REGRESSION if options.get("regression", True) else {}
    options["priors"] = {**chosen, **tame, **(options.get("priors") or {})}
    model = Basics.from_options(spikes=spikes, **options)
    centres, reach = np.asarray(model.priors.mu_mu), 2.5 * np.sqrt(model.priors.s2_mu)
    derived = {"c_min": centres.min() - reach, "c_max": centres.max() + reach, "constraint": centres.mean()}
    unset = [name for name, value in model.describe()["priors"].items() if value is None]
    return model.with_priors({name: derived[name] for name in unset})


def write_h5ad(data: "AnnData", path: PathLike, *, force: bool) -> Path:
    if Path(path).suffix != ".h5ad":
        raise InputError(f"A simulation is saved as an .h5ad file, so {path} needs that ending.")
    with writing(path, force=force) as draft:
        write_anndata(data, draft)
    return Path(path)


def check_size(genes: int, cells: int) -> None:
    """Refuse a simulation that would not fit in memory."""
    if genes * cells > _MOST_ENTRIES:
        raise InputError(
            f"{genes:,} genes by {cells:,} cells is past the limit of {_MOST_ENTRIES:,.0f} simulated counts."
        )
    require_memory(24 * genes * cells, f"Simulating {genes:,} genes in {cells:,} cells", "Ask for fewer.")


def blank_design(
    model: Basics, rng: np.random.Generator, *, genes: int, cells: int, spikes: int, batches: int
) -> Counts:
    """An experiment with no counts yet: batches of equal size, and spike-in molecules drawn like mu."""
    if min(genes, batches, spikes + 1) < 1 or cells < max(2, batches):
        raise InputError("A simulation needs a gene, two cells, a cell for each batch, and 0 or more spike-ins.")
    check_size(genes + spikes, cells)
    return Counts.from_arrays(
        sparse.csr_array((genes, cells)),
        batch=np.arange(cells) * batches // cells + 1,
        molecules=rng.lognormal(np.mean(np.asarray(model.priors.mu_mu)), np.sqrt(model.priors.s2_mu), spikes),
    )


@public()
def simulate(
    *,
    genes: int = SIZES["genes"],
    cells: int = SIZES["cells"],
    spikes: int = SIZES["spikes"],
    batches: int = SIZES["batches"],
    seed: int = 0,
    **options: Unpack[ModelOptions],
) -> Simulation:
    """Draw parameters from the prior of BASiCS, and counts from the model.

    Parameters
    ----------
    genes, cells
        How many of each.
    spikes
        The number of spike-ins. 0 gives the model without them.
    batches
        The number of batches, which are of equal size.
    seed
        The same seed gives the same data.

    Returns
    -------
    Simulation
        The counts, the true value of every parameter, and the model.
    """
    model, rng = simulation_model(spikes=spikes > 0, **options), np.random.default_rng(seed)
    like = blank_design(model, rng, genes=genes, cells=cells, spikes=spikes, batches=batches)
    return Simulation.draw(model.resolve(like), like, rng)
