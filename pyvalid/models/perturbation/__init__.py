"""The dose-response models of Bitsakis et al. docs/perturbation.md has the equations."""
