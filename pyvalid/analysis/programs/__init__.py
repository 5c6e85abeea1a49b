"""Genes that vary together between the cells of a sample."""

PAIR_GENES = 400
"""All pairs of so many of the most variable genes are tested."""
LEAST_CORRELATION = 0.05
"""The least correlation of residuals, or change in one, that counts."""
