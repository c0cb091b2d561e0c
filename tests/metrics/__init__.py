"""The metrics and losses, against the oracle, known answers and other libraries."""
