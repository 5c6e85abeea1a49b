"""Tests of sets of genes, such as pathways."""

LEAST_GENES = 5
"""A set is tested if the study has so many of its genes."""
