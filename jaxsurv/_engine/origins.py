"""Shares from 0 to 1, measured from wherever JAX's floats can best tell them apart."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._engine.arrays import Column, constant, float_type, namespace, on_host, to_float

_NEAR = 2**-7  # Shares this near to 0 or 1 are measured from there.


def _from_origins(held: dict[bool, Column], live: Column) -> list[Column]:
    """The work of `remeasured`. NumPy chooses the origins from a sample of the live rows."""
    given, xp = next(iter(held.values())), namespace(live)
    sample = {side: constant(x) for side, x in held.items()}
    if xp is np:
        rows = np.flatnonzero(live)[:: np.count_nonzero(live) // 512 + 1]
        sample = {side: x.take(rows, 0) for side, x in held.items()}
    ends = [sample[side] if side in held else 1 - sample[not side] for side in (False, True)]
    ends = ends if xp is np else [jnp.where(live[:, None], x, 1) for x in ends]
    # How near the rows come to 0 and to 1. If they are all close together, that is the origin.
    least = [x.min(0, keepdims=True) for x in ends]
    span = jnp.finfo(given.dtype).eps + abs(1 - least[0] - least[1])
    origin = [xp.where(span < x / 256, x, 0) for x in least]
    low, high = (xp.any((x > 0) & (x < _NEAR), 0, keepdims=True) for x in ends)
    # A row near 0 was so at all earlier times, and one near 1 stays there.
    low, high = low[:, ::-1].cumsum(1)[:, ::-1] > 0, high.cumsum(1) > 0
    other = ~low if True in held else high  # The columns to measure from 1.

    def measured(upper: Array) -> Column:
        shift = xp.where(upper, -origin[1], origin[0])
        if len(held) == 2:
            terms = xp.where(upper, -held[True], held[False]), shift
        else:
            terms = (1 - upper - shift, given) if True in held else (given, upper + shift)
        if xp is np:
            return np.subtract(*terms, out=np.empty(given.shape, float_type()), casting="unsafe")
        return to_float(terms[0]) - to_float(terms[1])

    both = low & high
    if xp is np and not both.any():
        return [measured(other)]
    return [measured(other & ~both), measured(other | both)]


_from_origins_on_device = jax.jit(_from_origins)


def remeasured(held: dict[bool, Column], live: Column, *, always: bool) -> list[Column]:
    """(n, K) working floats whose differences within a column are those of some rising shares.

    Floats are precise only near 0. So a column with rows near 1 is measured from 1, and one whose
    rows are all close together from one of them. If a column may have rows near both ends, a
    second matrix follows, which suits those near 1.

    Args:
        held: The shares under the key False, one minus them under True, or both.
        live: (n,) the rows that have a say in the choice of origins.
        always: Whether to choose origins even for one matrix that loses no digits as it is.
    """
    (flipped, given), *others = held.items()
    narrowed = on_host(given) and given.itemsize > float_type().itemsize
    if not len(given) or not (always or others or narrowed):
        return [to_float(-given if flipped else given)]
    if narrowed or on_host(given, live):  # Digits would be lost before traced weights are known.
        counted = live if on_host(live) and live.any() else np.ones(len(given), bool)
        return _from_origins(held, counted)
    return _from_origins_on_device(held, live)
