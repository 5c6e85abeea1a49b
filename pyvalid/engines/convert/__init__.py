"""Draws made elsewhere as a Fit, and a Fit as a chain for R."""

# BASiCS_TestDE refuses chains of unequal length, so fits are cut to one length: that of BASiCS's recommended run.
DRAWS = 1_000
