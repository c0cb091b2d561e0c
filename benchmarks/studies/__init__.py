"""Simulations of accuracy, bias and coverage."""
