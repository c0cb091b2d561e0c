"""Accelerators: `report` counts what is compiled and needs no card, and `check` times one."""
