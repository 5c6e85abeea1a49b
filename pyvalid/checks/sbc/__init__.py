"""``sbc``: is an engine calibrated?"""

SIMS = 200
RANK_DRAWS = 50
MOST_GROWTH = 100
