"""The fitted study, from which every gene list is read: its design, its passes over the cells, and its posterior."""
