"""The BASiCS model: its priors, its plain NumPyro program, its fast density and its simulator."""
