"""Predicted curves."""
