"""``crosscheck``: do two fits have the same posterior?"""
