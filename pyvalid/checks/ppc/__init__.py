"""``ppc``: does the model describe the counts?"""
