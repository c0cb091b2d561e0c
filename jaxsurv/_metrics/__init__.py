"""One file for each family of metrics, and the losses."""
