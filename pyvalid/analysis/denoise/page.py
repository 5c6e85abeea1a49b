"""The report of ``denoise``."""

from pyvalid.analysis.denoise.figures import size_factors
from pyvalid.analysis.denoise.result import Denoised
from pyvalid.analysis.trust import convergence_answer, convergence_warnings
from pyvalid.report.page import Page, Picture, Section, Table

_SIZES = "Size factors should rise with the total count (left). Totals over them should be about level (right)."


def page(result: Denoised) -> Page:
    counts = result.fit.counts
    what = "counts" if result.rates is None else "counts and rates"
    totals, factors = counts.matrix.sum(axis=0), result.cells["size_factor"].to_numpy()
    picture = Picture("size-factors", _SIZES, lambda: size_factors(totals, factors, counts.batch))
    saved = "The saved matrices are in denoised.h5ad" + (", and in CSV files." if result.fits_in_csv else ".")
    return Page(
        title="Denoised expression",
        verdict=None,
        headline=f"Denoised {what} of {len(counts.genes):,} genes in {len(counts.cells):,} cells.",
        advice=" ".join(convergence_warnings(result.fit))
        or "Use them for plots and clustering within this fit. Rates are pulled towards each gene's mean, so test "
        "genes with `variable` and `differential`, and not on these values.",
        answers=[convergence_answer(result.fit)],
        facts=[saved, *result.fit.facts()],
        sections=[Section("Cells", [picture, Table("cells", "Posterior medians for each cell.", result.cells)])],
        summary={"genes": len(counts.genes), "cells": len(counts.cells), "converged": result.fit.converged},
    )
