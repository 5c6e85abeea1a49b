"""``variable``: highly and lowly variable genes."""

MEASURES = {"epsilon": "epsilon", "share": "biological_share", "share-from-nu": "biological_share"}
"""The column that each value of ``by`` tests in a fit."""
EFDR, PERCENTILE = 0.1, 0.9
SHARE_CUTS = (0.6, 0.2)
RULES = ("counts", "basics")
"""Work from the counts of each sample, or from a fit's draws as BASiCS does. The first is the default."""
