"""The JAX machinery that the models share: its settings, its cache, padded arrays and two fast kernels."""
