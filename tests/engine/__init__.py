"""Sorting, running sums and pair sums, by every method and on many rows."""
