"""Calls of discrete-time losses, and of errors in probability and in time."""

ENTRIES = {}
