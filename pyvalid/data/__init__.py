"""The counts record, its readers and its filters."""
