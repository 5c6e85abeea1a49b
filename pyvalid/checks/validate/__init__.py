"""``validate``: a fit and the checks of it, in one report."""
