"""The catalogue's calls, a file for each family of functions."""
