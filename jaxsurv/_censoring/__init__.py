"""Censoring weights, for users to keep."""
