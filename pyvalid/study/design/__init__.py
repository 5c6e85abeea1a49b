"""From the columns of a cell table to samples, terms and contrasts."""
