"""The curves that models predict."""
