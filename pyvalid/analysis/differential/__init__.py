"""``differential``: genes whose mean or variability differs between two fits."""

# The first of each is the default.
OFFSETS = ("ratios", "basics", "none")
CHANGE_PRIORS = ("learned", "basics")
CHANGED, FOLDS = 0.1, (2.0, 3.0, 4.0)
