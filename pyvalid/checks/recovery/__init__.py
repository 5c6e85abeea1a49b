"""``recovery``: do an engine's estimates find the truth?"""

SIMS = 20
REPLICATES = 10
