"""The report of ``denoise``."""

from pyvalid.analysis.denoise.figures import size_factors
from pyvalid.analysis.denoise.result import Denoised
from pyvalid.analysis.trust import convergence_answer, convergence_warnings
from pyvalid.report.methods import of_fit
from pyvalid.report.page import Page, Picture, Section, Table

_SIZES = "Size factors should rise with the total count (left). Totals over them should be about level (right)."


def page(result: Denoised) -> Page:
    counts = result.fit.counts
    what = "counts" if result.rates is None else "counts and rates"
    totals, factors = counts.matrix.sum(axis=0), result.cells["size_factor"].to_numpy()
    picture = Picture(
        "size-factors",
        _SIZES,
        lambda: size_factors(totals, factors, counts.batch, counts.cells),
        "Size factors of the cells",
    )
    saved = "The saved matrices are in denoised.h5ad" + (", and in CSV files." if result.fits_in_csv else ".")
    sizes = {"genes": len(counts.genes), "cells": len(counts.cells)}
    return Page(
        title="Denoised expression",
        verdict=None,
        headline=f"Denoised {what} of {len(counts.genes):,} genes in {len(counts.cells):,} cells.",
        advice=" ".join([*convergence_warnings(result.fit), _advice(result)]),
        answers=[convergence_answer(result.fit)],
        facts=[saved, *result.fit.facts()],
        sections=[Section("Cells", [picture, Table("cells", "Posterior medians for each cell.", result.cells)])],
        summary=sizes | {"converged": result.fit.converged, "offset": result.offset, "by_batch": result.by_batch},
    )


def _advice(result: Denoised) -> str:
    mean = "mean in the cell's own batch" if result.by_batch else "mean"
    scale = (
        "To set them beside another fit's values, give that fit as --reference."
        if result.offset == 1
        else f"They were divided by {result.offset:.3g}, which puts them on the scale of the reference."
    )
    return (
        f"Use them for plots and clustering. {scale} Rates are pulled towards each gene's {mean}, so test genes with "
        "`variable`, `differential` or `compare`, and not on these values."
    )


def methods(result: Denoised) -> str:
    rates = " Rates are posterior means of each cell's underlying expression." * (result.rates is not None)
    return f"{of_fit(result.fit)} Counts were divided by the posterior median of each cell's size factor.{rates}"
