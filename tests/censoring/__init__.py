"""Censoring curves, models and weights."""
