"""Terminal input and output, input ordering and signals."""
