"""Tests of sets of genes, such as pathways."""

LEAST_GENES = 5
"""A set is tested if the study has so many of its genes."""
LEAST_FOLD = 1.05
"""The least average change that counts. Changes too slight to see in single genes move the baseline by about this."""
