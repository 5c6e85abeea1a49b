"""Checks of a posterior. They see only Model, Engine and Fit."""

FALSE_ALARM = 0.01
