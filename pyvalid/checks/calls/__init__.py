"""``check_calls``: how many gene calls are false, and how many changes are found?"""

SIMS, SPLITS, GENES = 8, 2, 2000
POWER = 0.8
# Genes mix faster than the cells' parameters. This gives nearly all of them over twice the ESS that a test needs, and
# their probabilities to a per cent or two.
SHORT_RUN = {"chains": 2, "warmup": 144, "draws": 240}
