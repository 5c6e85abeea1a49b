"""``compare``: changes in mean and in variability between conditions, with subjects as the replicates."""

MIN_SAMPLE_CELLS = 10
RELABELLINGS = 4
# The first of each is the default.
CHANGE_PRIORS = ("learned", "basics")
OFFSETS = ("ratios", "none")
