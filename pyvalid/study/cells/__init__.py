"""The passes over the cells, which reduce them to each sample's sufficient statistics."""
