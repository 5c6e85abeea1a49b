"""``summary``: a fit's estimates, and whether its chains have converged."""
