"""From a caller's arguments to a checked plan, and running it."""
