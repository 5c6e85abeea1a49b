"""The parts that measure lists of genes."""
