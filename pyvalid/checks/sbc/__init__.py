"""``sbc``: is an engine calibrated?"""
