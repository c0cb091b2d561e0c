"""Calls of curves and tests that need no model."""

ENTRIES = {}
