"""The counts record, its readers and its filters."""

MIN_CELLS = 2
MIN_DETECTED = 0.01
MIN_MEAN = 0.0
MIN_CELL_COUNTS = 1
