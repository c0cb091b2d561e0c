"""Searching sorted values."""

from collections.abc import Callable

from jax import Array

from jaxsurv._engine.arrays import namespace


def first_past(before: Callable[[Array], Array], start: Array, end: Array, most: int) -> Array:
    """The first index from `start` at which `before` fails, or `end`. It bisects.

    `before` holds up to some index and fails from there on. No range is longer than `most`.
    """
    found = start
    for bit in reversed(range(most.bit_length())):
        ahead = found + (1 << bit)
        xp = namespace(ahead, end)
        passes = (ahead <= end) & before(xp.maximum(xp.minimum(ahead, end) - 1, 0))
        found = namespace(passes).where(passes, ahead, found)
    return found
