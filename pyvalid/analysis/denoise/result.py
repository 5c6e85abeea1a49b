"""Denoised counts and rates."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from scipy import sparse

from pyvalid.analysis.annotation import Analysis, Annotation
from pyvalid.analysis.calls.symbols import with_symbols
from pyvalid.posterior.fit import Fit
from pyvalid.support.files import write_csv
from pyvalid.support.hdf5_output import write_anndata

if TYPE_CHECKING:
    from anndata import AnnData

# Larger matrices are saved only as .h5ad, because text takes longer to write than they do to compute.
_MOST_CSV_ENTRIES = 2_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Denoised(Analysis):
    """``counts``, ``rates`` and ``spike_counts`` have a row for each gene or spike-in, on the scale of mu."""

    fit: Fit
    cells: pd.DataFrame
    """Posterior medians of each cell's size factor (phi nu, or nu alone) and of its parameters."""
    rates: pd.DataFrame | None
    offset: float
    """What the genes' values were divided by, to put them on another fit's scale. It is part of the size factors."""
    by_batch: bool
    """Whether the rates were pulled towards several batches' own means."""

    @property
    def sparse_counts(self) -> sparse.csr_array:
        matrix, sizes = self.fit.counts.matrix, self.cells["size_factor"].to_numpy()
        return sparse.csr_array(
            (matrix.data / sizes[matrix.indices], matrix.indices.copy(), matrix.indptr.copy()), matrix.shape
        )

    @property
    def counts(self) -> pd.DataFrame:
        return pd.DataFrame(self.sparse_counts.toarray(), self.fit.counts.genes, self.cells.index)

    @property
    def spike_counts(self) -> pd.DataFrame:
        counts = self.fit.counts
        return pd.DataFrame(counts.spike_counts / self.cells["nu"].to_numpy(), counts.molecules.index, counts.cells)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {"cells": self.cells}

    def annotation(self) -> Annotation:
        spikes = self.spike_counts
        layers = {"counts": sparse.vstack([self.sparse_counts, sparse.csr_array(spikes.to_numpy())], format="csr")}
        settings = {"model": str(self.fit.model), "converged": self.fit.converged, "offset": self.offset}
        return Annotation(
            var=pd.DataFrame({"denoised": True}, index=self.fit.counts.genes.append(spikes.index)),
            obs=self.cells,
            layers=layers if self.rates is None else layers | {"rates": self.rates.to_numpy()},
            uns={"denoise": settings},
        )

    def to_anndata(self) -> "AnnData":
        """Cells by genes, with the denoised counts as ``X`` and the rates as the layer ``rates``."""
        import anndata

        obs = self.cells.assign(batch=pd.Categorical(self.fit.counts.batch))
        var = with_symbols(pd.DataFrame(index=self.fit.counts.genes), self.fit.counts.symbols)
        layers = {} if self.rates is None else {"rates": self.rates.to_numpy().T}
        return anndata.AnnData(sparse.csr_matrix(self.sparse_counts.T), obs, var, layers=layers)

    def write(self, folder: Path) -> None:
        super().write(folder)
        write_anndata(self.to_anndata(), folder / "denoised.h5ad")
        if self.fits_in_csv:
            spikes = self.spike_counts if self.fit.counts.has_spikes else None
            for name, table in {"counts": self.counts, "rates": self.rates, "spike-ins": spikes}.items():
                if table is not None:
                    write_csv(table, folder / f"{name}.csv")

    @property
    def fits_in_csv(self) -> bool:
        return len(self.fit.counts.genes) * len(self.cells) <= _MOST_CSV_ENTRIES
