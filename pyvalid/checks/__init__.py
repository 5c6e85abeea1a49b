"""Checks of a posterior. They see only Model, Engine and Fit."""
