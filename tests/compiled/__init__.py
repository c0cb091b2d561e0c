"""Every function under JAX's transformations and settings, and on other devices."""
