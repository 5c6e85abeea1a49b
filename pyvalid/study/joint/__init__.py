"""The model as a ``Model``: its simulator, its NumPyro programs, and a Markov chain on its joint posterior."""
