"""``sensitivity``: how far do other priors move the posterior?"""

MARGIN = 0.3
REPLICATES = 3
