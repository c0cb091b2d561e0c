"""Stable sorting, ranks and permutations on the device."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsurv._engine.dense import dense_limit, lane_sums
from jaxsurv._engine.scans import changes, run_start


class Ranking(NamedTuple):
    """The order of some values, with the values themselves left behind.

    Attributes:
        order: The rows, from the smallest to the largest.
        start: For each place in that order, the first place with an equal value.
        counted: `rank`, if it was found without sorting.
    """

    order: Array
    start: Array
    counted: Any = None

    @property
    def rank(self) -> Array:
        """For each row, the number of rows that are strictly smaller."""
        return place(self.start, self.order) if self.counted is None else self.counted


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


_FLAG = 30  # The bit above any row's number.


def _sort_packed(key: Array, last: Any) -> tuple[Array, Array]:
    # XLA's CPU sort is several times faster on one operand than on two.
    row = indices(len(key)) if last is None else indices(len(key)) | last.astype(jnp.int32) << _FLAG
    with jax.enable_x64(True):
        packed = lax.sort(key.astype(jnp.int64) << 32 | row.astype(jnp.int64))
        key, row = (packed >> 32).astype(jnp.int32), packed.astype(jnp.int32)
    return row & (1 << _FLAG) - 1, changes(key, row >> _FLAG)


def _sort_pairs(key: Array, last: Any) -> tuple[Array, Array]:
    row = indices(len(key))
    if last is not None:
        raised = jnp.cumsum(last, dtype=jnp.int32)
        row = place(row, jnp.where(last, len(key) - raised[-1] + raised - 1, row - raised))
    key, order = lax.sort((take(key, row), row), num_keys=1, is_stable=True)
    return order, changes(key) if last is None else changes(key, take(last, order))


def _sort(key: Array, last: Any, start: Any) -> tuple[Array, Array]:
    """The stable order by integer `key` and then `last`, and where in it either changes."""
    if key.dtype.itemsize == 8:
        low = _sort(integer_key(key.astype(jnp.uint32)), last, start)[0]
        order = _sort((key >> 32).astype(jnp.int32), None, low)[0]
        return order, changes(*(take(x, order) for x in (key, last) if x is not None))
    moved = key if start is None else take(key, start)
    order, first = lax.platform_dependent(moved, last, cpu=_sort_packed, default=_sort_pairs)
    return order if start is None else take(start, order), first


def grouped(order: Any, group: Array | None) -> Array:
    """`order` (None for the rows' own), stably sorted by integer `group`."""
    return order if group is None else _sort(group, None, order)[0]


@jax.jit
def ranking(values: Array, *, last: Array | None = None, start: Array | None = None) -> Ranking:
    """Ranks `values`.

    Args:
        values: (n,) numbers.
        last: (n,) booleans. Among equal values, these rows rank after the others.
        start: The order that tied rows keep, when there is no `last`.
    """
    key = integer_key(values)
    order, first = _sort(key, last, start)
    if len(key) > dense_limit(smooth=False):
        return Ranking(order, run_start(first))

    # Counting leaves the sort unused, so a minibatch loss compiles without one.
    def smaller(row: tuple[Array, ...], other: tuple[Array, ...]) -> Array:
        below = other[0] < row[0]
        if last is not None:
            below |= (other[0] == row[0]) & row[1] & ~other[1]
        return below.astype(jnp.int32)

    rank = lane_sums(smaller, (key, last))
    return Ranking(order, take(rank, order), rank)
