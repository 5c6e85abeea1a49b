"""``compare``: changes in mean and in variability between conditions, with subjects as the replicates."""

RELABELLINGS = 4
CHANGE_PRIORS = ("learned", "basics")
"""The first is the default."""
