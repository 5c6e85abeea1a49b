"""The parts that measure engines, and the checks of a fit."""
