"""Genes that vary together between the cells of a sample: programs, pairs, and the causes of over-dispersion."""
