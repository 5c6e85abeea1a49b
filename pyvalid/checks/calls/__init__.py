"""``check_calls``: how many gene calls are false, and how many changes are found?"""
