"""Each gene's posterior by quadrature and expectation propagation, and the terms that are learned from all genes."""
