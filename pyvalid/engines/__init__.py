"""Engines turn a model, counts and settings into a Fit."""

from pyvalid.posterior import MIN_ESS as MIN_ESS

# Each module has a function `sample` of the type `settings.Engine`. They are named here and imported on use.
ENGINES = {
    "gibbs": "pyvalid.engines.gibbs",
    "nuts": "pyvalid.engines.nuts",
    "vi": "pyvalid.engines.vi",
    "quadrature": "pyvalid.study.joint.engine",
    "basics": "pyvalid.engines.r.stock",
    "basics-patched": "pyvalid.engines.r.patched",
}

# The choices of the engine vi. The first of each is the default.
GUIDES = ("structured", "mean-field")
INITS = ("estimate", "median", "uniform", "feasible")

# Defaults that the command line shows too.
SEED = 0
CHAINS = 4
RESTARTS = 4
