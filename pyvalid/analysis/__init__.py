"""What BASiCS is used for: variable genes, differential tests and denoising. They see only a Fit."""
