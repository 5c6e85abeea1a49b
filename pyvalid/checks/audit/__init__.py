"""``audit``: do these very draws come from the stated posterior?"""

DRAWS = 1000
"""The most draws that are audited, over all chains."""
SAMPLE = (24, 300)
"""The fewest and the most genes, and cells, that are audited by default. The larger the data, the fewer."""
