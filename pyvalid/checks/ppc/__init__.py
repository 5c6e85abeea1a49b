"""``ppc``: does the model describe the counts?"""

LEAST_DRAWS, USUAL_DRAWS = 24, 400
