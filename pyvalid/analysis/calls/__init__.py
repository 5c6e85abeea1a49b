"""From evidence about genes to lists of genes with a bounded error."""

EFDR, FOLD = 0.05, 1.5
MIN_PROB = 2 / 3
MIN_ESS = 100.0
