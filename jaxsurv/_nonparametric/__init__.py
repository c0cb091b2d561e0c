"""Kaplan-Meier and Aalen-Johansen curves."""
