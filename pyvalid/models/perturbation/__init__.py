"""The dose-response models of Bitsakis et al. docs/guide/perturbation.md has the equations."""
