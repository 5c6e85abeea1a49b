"""The engines that run in R, and the conversion of chains to and from R."""
