"""The input gate: the only code that tells arrays on the host from traced ones."""
