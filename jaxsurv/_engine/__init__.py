"""Sorting, scans and sums over pairs. Nothing in here knows about survival."""
