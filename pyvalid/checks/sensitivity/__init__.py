"""``sensitivity``: how far do other priors move the posterior?"""
