"""Gathering the batches of an evaluation loop."""

from jaxsurv._accumulator.accumulator import Accumulator

__all__ = ["Accumulator"]  # Pickles of formats 1 and 2 look for it here.
