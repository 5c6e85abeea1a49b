"""``recovery``: do an engine's estimates find the truth?"""
