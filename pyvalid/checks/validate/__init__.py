"""``validate``: a fit and the checks of it, in one report."""

R_GENES, R_CELLS = 300, 150
"""The most genes and cells in the comparisons with other samplers."""
R_ITERATIONS = (20_000, 40_000)
"""The least and the most iterations that a BASiCS chain gets by default."""
