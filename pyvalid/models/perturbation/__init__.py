"""The dose-response models of Bitsakis et al. docs/guide/perturbation.md has the equations."""

# The first of these is the default.
DOSE_SCALES = ("log", "linear")
PAPER_RESPONSES = ("nothing", "linear", "switch")
SIMULATED_GENES, SIMULATED_CELLS = 30, 400
