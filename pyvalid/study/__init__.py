"""The fitted study, from which every gene list is read: its design, its passes over the cells, and its posterior."""

MIN_SAMPLE_CELLS = 10
LEAST_GROUP = 10
"""The fewest cells in a group of ``by`` that is fitted."""
OFFSETS = ("ratios", "none")
"""The first is the default."""
