"""``denoise``: counts freed of each cell's size factor, and rates freed of shot noise as well."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from scipy import sparse

from pyvalid.analysis import gene_figures
from pyvalid.analysis.annotation import Analysis, Annotation, check_dense
from pyvalid.analysis.denoise.rates import denoised_rates
from pyvalid.analysis.draws import cell_scale, in_pieces, load_basics, median, medians, pooled
from pyvalid.analysis.trust import convergence_answer, convergence_warnings
from pyvalid.posterior.fit import Fit
from pyvalid.report.page import Page, Picture, Section, Table
from pyvalid.support.errors import InputError
from pyvalid.support.files import PathLike, write_csv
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

    @property
    def sparse_counts(self) -> sparse.csr_array:
        return self.fit.counts.matrix @ sparse.diags_array(1 / self.cells["size_factor"].to_numpy())

    @property
    def counts(self) -> pd.DataFrame:
        return pd.DataFrame(self.sparse_counts.toarray(), self.fit.counts.genes, self.cells.index)

    @property
    def spike_counts(self) -> pd.DataFrame:
        counts = self.fit.counts
        return pd.DataFrame(counts.spike_counts / self.cells["nu"].to_numpy(), counts.molecules.index, counts.cells)

    def annotation(self) -> Annotation:
        spikes = self.spike_counts
        layers = {"counts": sparse.vstack([self.sparse_counts, sparse.csr_array(spikes.to_numpy())], format="csr")}
        return Annotation(
            var=pd.DataFrame({"denoised": True}, index=self.fit.counts.genes.append(spikes.index)),
            obs=self.cells,
            layers=layers if self.rates is None else layers | {"rates": self.rates.to_numpy()},
            uns={"denoise": {"model": str(self.fit.model), "converged": self.fit.converged}},
        )

    def to_anndata(self) -> "AnnData":
        """Cells by genes, with the denoised counts as ``X`` and the rates as the layer ``rates``."""
        import anndata

        counts = self.fit.counts
        return anndata.AnnData(
            sparse.csr_matrix(self.sparse_counts.T),
            obs=self.cells.assign(batch=pd.Categorical(counts.batch)),
            var=pd.DataFrame(index=counts.genes),
            layers={} if self.rates is None else {"rates": self.rates.to_numpy().T},
        )

    def write(self, folder: Path) -> None:
        super().write(folder)
        write_anndata(self.to_anndata(), folder / "denoised.h5ad")
        if self._small:
            spikes = self.spike_counts if self.fit.counts.has_spikes else None
            for name, table in {"counts": self.counts, "rates": self.rates, "spike-ins": spikes}.items():
                if table is not None:
                    write_csv(table, folder / f"{name}.csv")

    @property
    def _small(self) -> bool:
        return len(self.fit.counts.genes) * len(self.cells) <= _MOST_CSV_ENTRIES

    def page(self) -> Page:
        counts = self.fit.counts
        what = "counts" if self.rates is None else "counts and rates"
        picture = Picture(
            "size-factors",
            "Each cell's size factor should rise with its total count (left). Once it is divided out, the totals "
            "should be about level (right).",
            lambda: gene_figures.size_factors(
                counts.matrix.sum(axis=0), self.cells["size_factor"].to_numpy(), counts.batch
            ),
        )
        return Page(
            title="Denoised expression",
            verdict=None,
            headline=f"Denoised {what} of {len(counts.genes):,} genes in {len(counts.cells):,} cells.",
            advice=" ".join(convergence_warnings(self.fit))
            or "Use them for plots and clustering within this fit. Rates are pulled towards each gene's mean, so test "
            "genes with `variable` and `differential`, and not on these values.",
            answers=[convergence_answer(self.fit)],
            facts=[
                "The saved matrices are in denoised.h5ad" + (", and in CSV files." if self._small else "."),
                *self.fit.facts(),
            ],
            sections=[Section("Cells", [picture, Table("cells", "Posterior medians for each cell.", self.cells)])],
            summary={"genes": len(counts.genes), "cells": len(counts.cells), "converged": self.fit.converged},
        )


def denoise(fit: Fit | PathLike, *, rates: bool = True, jobs: int | None = None, progress: bool = False) -> Denoised:
    """Denoised counts, ``x / median(phi nu)``, and rates, ``median(mu) E[rho | x]``.

    The rates are dense and take time in proportion to draws x genes x cells, so ``rates=False`` leaves them out.
    """
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs must be at least 1, not {jobs}.")
    fit = load_basics(fit)
    sizes = in_pieces(lambda at: median(cell_scale(fit, "nu", cells=at).T.copy()), *pooled(fit, "nu").shape[::-1])
    cells = pd.DataFrame({"size_factor": sizes}, index=fit.counts.cells)
    cells = cells.assign(**{name: medians(fit, name) for name in ("phi", "nu", "s") if name in fit.draws})
    if not rates:
        return Denoised(fit, cells, None)
    check_dense(len(cells), len(fit.counts.genes))
    values = denoised_rates(fit, jobs, progress)
    return Denoised(fit, cells, pd.DataFrame(values, fit.counts.genes, cells.index, copy=False))
