"""Standard errors, intervals, the bootstrap and pooling."""
