"""`evaluate`, its text and its figures."""
