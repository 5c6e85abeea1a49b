"""The reproduction of Bitsakis et al., on variational inference against MCMC."""

DATASETS = 10
