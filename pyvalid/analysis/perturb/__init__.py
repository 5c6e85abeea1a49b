"""``perturb``: each gene's response to a dose."""
