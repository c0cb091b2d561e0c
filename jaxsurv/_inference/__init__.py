"""Standard errors and the bootstrap. They take any metric and import none."""
