"""Calls of predicted curves."""

ENTRIES = {}
