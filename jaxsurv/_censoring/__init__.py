"""Kaplan-Meier curves, baseline hazards and censoring weights, for users to keep."""
