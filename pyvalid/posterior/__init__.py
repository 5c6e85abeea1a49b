"""The Fit record, its file and its diagnostics."""

MIN_ESS = 400
"""The least bulk ESS that counts as converged, unless the user asks for another."""
PROB = 0.89
"""The probability that a summary's intervals hold."""
