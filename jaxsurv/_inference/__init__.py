"""Intervals, tests and pooling. They take any metric and import none."""
