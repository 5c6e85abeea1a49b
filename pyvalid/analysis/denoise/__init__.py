"""``denoise``: counts and rates freed of technical noise."""
