"""``differential``: genes whose mean or variability differs between two fits."""
