"""The Fit record, its file and its diagnostics."""
