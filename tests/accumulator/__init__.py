"""Gathering batches, and storing them."""
