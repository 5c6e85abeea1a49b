"""``perturb``: each gene's response to a dose."""

# The first of these is the default.
METHODS = ("screen", "nuts", "vi")
BAYES_FACTOR = 10.0
