"""Models: priors, simulator, likelihood and NumPyro program."""
