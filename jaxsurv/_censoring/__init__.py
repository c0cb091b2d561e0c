"""Risk sets, the curves made from them, and censoring weights."""
