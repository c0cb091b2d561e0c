"""A cohort, its censoring weights, and the statistics computed from them."""
