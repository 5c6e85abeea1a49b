"""The engines that run in R."""
