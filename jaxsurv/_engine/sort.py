"""Stable sorting, ranks and permutations. NumPy arrays stay on the host."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurv._engine.arrays import Column, on_host, widened, xp
from jaxsurv._engine.dense import lane_sums
from jaxsurv._engine.host_sort import host_grouped, host_sort
from jaxsurv._engine.scans import changes, run_start
from jaxsurv._engine.tuning import Platform, anywhere, either, serial

T = TypeVar("T")
IN_RANGE: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


class Ranking(NamedTuple):
    """The order of some values, with the values themselves left behind.

    Attributes:
        order: The rows, from the smallest to the largest.
        start: For each place in that order, the first place with an equal value.
        known_rank: `rank`, if it has been found already, or some device finds it without sorting.
    """

    order: Array
    start: Array
    known_rank: Array | None = None

    @property
    def rank(self) -> Array:
        """For each row, the number of rows that are strictly smaller."""
        if self.known_rank is not None:
            return self.known_rank
        return _by_column(place, self.start, self.order)


def _by_column(function: Callable[..., T], *arrays: Column) -> T:
    """`function` of some (n,) arrays, or of each column of some (n, H) ones."""
    if arrays[0].ndim == 1:
        return function(*arrays)
    if not on_host(*arrays):
        return jax.vmap(function, 1, 1)(*arrays)
    found = map(function, *(x.T for x in arrays))
    return jax.tree.map(lambda *x: xp.stack(x).T, *found)


def take(values: Column, index: Column, *, unique: bool = False) -> Array:
    """`values[index]` for indices known to be in range.

    Its derivative adds floats into `values`. A GPU does that in no fixed order unless the indices
    are `unique`, so anything that is differentiated uses those, `lookup` or `Runs`.
    """
    if on_host(values, index):
        return cast(Array, values.take(index, 0, mode="clip"))
    return jnp.asarray(values).at[index].get(unique_indices=unique, **IN_RANGE)


def permuted(values: Column, order: Column) -> Array:
    """`values[order]` for a permutation `order`, or part of one."""
    return take(values, order, unique=True)


def in_order(values: Column, order: Column) -> Column:
    """`values[order]` for an order that sorts them. Values on the host stay there."""
    if on_host(values) and not on_host(order):
        return np.sort(widened(values)).astype(values.dtype)
    return permuted(values, order)


def lookup(values: Array, index: Array) -> Array:
    """`values[index]` for a few indices that may repeat, with a derivative that is repeatable."""

    def each_once() -> Array:  # Repeats read a zero, and then copy the first of their kind.
        same, position = index[:, None] == index[None], indices(len(index))
        repeated = (same & (position[None] < position[:, None])).any(1)
        distinct = jnp.where(repeated, len(values) + position, index)
        found = values.at[distinct].get(mode="fill", fill_value=0, unique_indices=True)
        return jnp.where(same, found[None], 0).sum(1)

    return either(serial, lambda: take(values, index), each_once)


def place(values: Array, order: Array) -> Array:
    """Undoes `permuted(values, order)`."""
    if on_host(values, order):
        placed = xp.empty_like(values)
        placed[order] = values
        return placed
    return jnp.zeros_like(values).at[order].set(values, unique_indices=True, **IN_RANGE)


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


def _sort_packed(key: Array, last: Array | None) -> tuple[Array, Array]:
    # XLA's CPU sort is several times faster on one operand than on two.
    row = indices(len(key)) if last is None else indices(len(key)) | last.astype(jnp.int32) << _FLAG
    with jax.enable_x64(True):
        packed = lax.sort(key.astype(jnp.int64) << 32 | row.astype(jnp.int64))
        key, row = (packed >> 32).astype(jnp.int32), packed.astype(jnp.int32)
    return row & (1 << _FLAG) - 1, changes(key, row >> _FLAG)


def _sort_pairs(key: Array, last: Array | None) -> tuple[Array, Array]:
    # A GPU has a radix sort for one key with one value, and only a slower sort for two keys.
    row = indices(len(key))
    if last is not None:
        row = lax.sort((last.astype(jnp.uint8), row), num_keys=1, is_stable=True)[1]
        key = take(key, row)
    key, order = lax.sort((key, row), num_keys=1, is_stable=True)
    return order, changes(key) if last is None else changes(key, take(last, order))


def _sort(key: Array, last: Array | None, start: Array | None) -> tuple[Array, Array]:
    """The stable order by integer `key` and then `last`, and where in it either changes."""
    if key.dtype.itemsize == 8:  # By the low 32 bits, and then stably by the high ones.
        low = _sort(integer_key(key.astype(jnp.uint32)), last, start)[0]
        order = _sort((key >> 32).astype(jnp.int32), None, low)[0]
        return order, changes(*(take(x, order) for x in (key, last) if x is not None))
    moved = key if start is None else take(key, start)
    order, first = either(serial, _sort_packed, _sort_pairs, moved, last)
    return order if start is None else take(start, order), first


def grouped(order: Array | None, group: Array | None) -> Array:
    """`order` (None for the rows' own), stably sorted by a `group` of integers from 0."""
    if group is None:
        assert order is not None
        return order
    return host_grouped(order, group) if on_host(order, group) else _sort(group, None, order)[0]


def within_groups(ranked: Ranking, group: Array) -> Ranking:
    """The ranking by group first, and then as before."""

    def one(order: Array, rank: Array) -> Ranking:
        order = grouped(order, group)
        return Ranking(order, run_start(changes(take(group, order), take(rank, order))))

    return _by_column(one, ranked.order, ranked.rank)


def ranking(values: Column, *, last: Column | None = None, start: Column | None = None) -> Ranking:
    """Ranks `values` at their own precision, so that narrowing to JAX's types merges none.

    Args:
        values: (n,) numbers; or (n, H), to rank each column.
        last: (n,) booleans. Among equal values, these rows rank after the others.
        start: The order that tied rows keep, when there is no `last`.
    """
    if values.ndim == 2:
        return _by_column(lambda column: ranking(column, start=start), values)
    if on_host(values, last, start):
        order, first = host_sort(values, last, start)
        return Ranking(order, run_start(first))
    return _on_device(ranking(values).rank if on_host(values) else values, last, start)


@jax.jit
def _on_device(values: Array, last: Array | None, start: Array | None) -> Ranking:
    key = integer_key(values)
    order, first = _sort(key, last, start)
    ranked = Ranking(order, run_start(first))

    def few(platform: Platform) -> bool:
        return len(key) <= platform.dense_scan

    # Few rows get their ranks by counting. If only those are read, XLA drops the sort.
    def smaller(row: tuple[Array, ...], other: tuple[Array, ...]) -> Array:
        below = (other[0] < row[0]).astype(jnp.int32)
        if last is None:
            return below
        return jnp.where(other[0] == row[0], (other[1] < row[1]).astype(jnp.int32), below)

    if not anywhere(few):
        return ranked
    counted = either(few, lambda: lane_sums(smaller, (key, last)), lambda: ranked.rank)
    return ranked._replace(known_rank=counted)
