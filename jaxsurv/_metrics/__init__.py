"""Concordance, AUC, Brier score and calibration."""
