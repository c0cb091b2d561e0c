"""Calls of clinical validation."""

ENTRIES = {}
