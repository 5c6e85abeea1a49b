"""Compositions of checks."""
