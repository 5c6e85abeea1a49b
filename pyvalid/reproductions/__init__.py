"""Reproductions of two papers, a package each."""
