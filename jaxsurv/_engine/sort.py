"""Stable sorting, ranks and permutations on the device."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsurv._engine.dense import dense_limit, lane_sums
from jaxsurv._engine.scans import changes, run_start


class Ranking(NamedTuple):
    """The order of some values, with the values themselves left behind.

    Attributes:
        rank: For each row, the number of rows that are strictly smaller.
        order: The rows, from the smallest to the largest.
    """

    rank: Array
    order: Array


def take(values: Array, index: Array) -> Array:
    """`values[index]` for indices known to be in range."""
    return jnp.asarray(values).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def place(values: Array, order: Array) -> Array:
    """Undoes `take(values, order)` for a permutation `order`."""
    target = jnp.zeros_like(values).at[order]
    return target.set(
        values, unique_indices=True, mode="promise_in_bounds", wrap_negative_indices=False
    )


def indices(n: int) -> Array:
    return jnp.arange(n, dtype=jnp.int32)


def integer_key(values: Array) -> Array:
    """Signed integers that order as `values` do, with -0.0 equal to 0.0."""
    wide = values.dtype.itemsize == 8
    signed = jnp.iinfo(jnp.int64 if wide else jnp.int32)
    if jnp.issubdtype(values.dtype, jnp.floating):
        values = lax.stop_gradient(values if wide else values.astype(jnp.float32))
        bits = lax.bitcast_convert_type(values, signed.dtype)
        return jnp.where(bits < 0, -(bits & signed.max), bits)
    if values.dtype in (jnp.uint32, jnp.uint64):
        return lax.bitcast_convert_type(values, signed.dtype) ^ signed.min
    return values.astype(signed.dtype)


def _sort_packed(key: Array, payload: Array) -> Array:
    # XLA's CPU sort is several times faster on one operand than on two.
    with jax.enable_x64(True):
        halves = lax.bitcast_convert_type(jnp.stack([payload, key], -1), jnp.uint32)
        packed = lax.bitcast_convert_type(halves, jnp.int64)
        return lax.bitcast_convert_type(lax.sort(packed), jnp.int32)[:, 0]


def _sort_pairs(key: Array, payload: Array) -> Array:
    return lax.sort((key, payload), num_keys=1, is_stable=True)[1]


def argsort(key: Array, start: Array | None = None) -> Array:
    """Rows by increasing integer `key`. Ties keep the order `start`, or else the row order."""
    if key.dtype.itemsize == 8:
        low = integer_key(key.astype(jnp.uint32))
        return argsort((key >> 32).astype(jnp.int32), argsort(low, start))
    moved = key if start is None else take(key, start)
    order = lax.platform_dependent(moved, indices(len(key)), cpu=_sort_packed, default=_sort_pairs)
    return order if start is None else take(start, order)


def grouped(order: Array, group: Array | None) -> Array:
    """`order`, rearranged so that each group's rows stand together."""
    return order if group is None else argsort(group, order)


def _false_first(flag: Array) -> Array:
    """`argsort` of booleans, by counting."""
    row = indices(len(flag))
    raised = jnp.cumsum(flag, dtype=jnp.int32)
    return place(row, jnp.where(flag, len(flag) - raised[-1] + raised - 1, row - raised))


def ranks(order: Array, *keys: Array) -> Array:
    """Ranks of the rows, given an order that sorts them by `keys`."""
    return place(run_start(changes(*(take(key, order) for key in keys))), order)


@jax.jit
def ranking(values: Array, *, last: Array | None = None, start: Array | None = None) -> Ranking:
    """Ranks `values`.

    Args:
        values: (n,) numbers.
        last: (n,) booleans. Among equal values, these rows rank after the others.
        start: The order that tied rows keep, when there is no `last`.
    """
    key = integer_key(values)
    keys = (key,) if last is None else (key, last)
    order = argsort(key, start if last is None else _false_first(last))
    if len(key) > dense_limit(smooth=False):
        return Ranking(ranks(order, *keys), order)

    # Counting leaves the sort unused, so a minibatch loss compiles without one.
    def smaller(row: tuple[Array, ...], other: tuple[Array, ...]) -> Array:
        below = other[0] < row[0]
        if last is not None:
            below |= (other[0] == row[0]) & row[1] & ~other[1]
        return below.astype(jnp.int32)

    return Ranking(lane_sums(smaller, keys), order)
