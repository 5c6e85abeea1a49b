"""``crosscheck``: do two fits have the same posterior?"""

MARGIN = 0.15
"""The largest difference that counts as none, in posterior sds."""
