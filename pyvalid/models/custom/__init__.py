"""A user's own NumPyro model as a Model."""
