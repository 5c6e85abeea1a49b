"""Figures and the HTML page, built from results alone."""
