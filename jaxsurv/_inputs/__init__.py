"""From a caller's arguments to checked columns and a `Cohort`."""
