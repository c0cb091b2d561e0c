"""Running sums that stay accurate in float32.

None of them carries one accumulator along the rows or subtracts one sum from another, so errors
grow with log n, an empty sum is exactly zero, and the same holds for their derivatives.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

T = TypeVar("T")


def pad_to(values: Array, size: int, fill: Array | float = 0, axis: int = 0) -> Array:
    widths = [(0, 0, 0)] * values.ndim
    widths[axis] = (0, size - values.shape[axis], 0)
    return lax.pad(values, jnp.asarray(fill, values.dtype), widths)


def shift(values: Array, *, reverse: bool = False, fill: Array | float = 0) -> Array:
    """The previous row's value, or with `reverse` the next row's."""
    widths = [(-1, 1, 0) if reverse else (1, -1, 0)] + [(0, 0, 0)] * (values.ndim - 1)
    return lax.pad(values, jnp.asarray(fill, values.dtype), widths)


def sum_before(values: Array, axis: int = 0, *, reverse: bool = False) -> Array:
    """The sum of the finite values before each one along `axis`, or with `reverse` after it."""
    if not jnp.issubdtype(values.dtype, jnp.floating):
        return lax.cumsum(values, axis, reverse=reverse) - values
    n, outer, inner = values.shape[axis], values.shape[:axis], values.shape[axis + 1 :]
    width = math.prod(inner)
    block = 32 if width < 8 else 16
    if n <= 2 * block:
        earlier = jnp.tri(n, k=-1, dtype=values.dtype)
        matrix = earlier.T if reverse else earlier
        if width < 8:
            lanes = values.reshape(-1, n, width)
            sums = jnp.einsum("ij,ajb->aib", matrix, lanes, precision="highest")
        else:  # One product per block saves transposing there and back.
            matrices = jnp.broadcast_to(matrix, (math.prod(outer), n, n))
            sums = jnp.matmul(matrices, values.reshape(-1, n, width), precision="highest")
        return sums.reshape(values.shape)
    count = -(-n // block)
    blocks = pad_to(values, count * block, axis=axis).reshape(*outer, count, block, *inner)
    within = sum_before(blocks, axis + 1, reverse=reverse)
    edge = functools.partial(lax.index_in_dim, index=0 if reverse else block - 1, axis=axis + 1)
    sums = within + sum_before(edge(within) + edge(blocks), axis, reverse=reverse)
    return lax.slice_in_dim(sums.reshape(*outer, -1, *inner), 0, n, axis=axis)


def changes(*keys: Array) -> Array:
    """True at the first row of each run of equal keys."""
    differs = functools.reduce(operator.or_, (key[1:] != key[:-1] for key in keys))
    return lax.pad(differs, True, [(1, 0, 0)])


def running_max(values: Array) -> Array:
    """`lax.cummax` of non-negative values, in a form that compiles faster while they are few."""
    if len(values) > 1 << 15:
        return lax.cummax(values)
    if len(values) <= 32:
        return jnp.where(jnp.tri(len(values), dtype=bool), values[None], 0).max(1)
    return doubling(
        lambda x, gap: jnp.maximum(x, moved(x, gap, reverse=False)), values, len(values)
    )


def run_start(first: Array) -> Array:
    """For each row, the first row of its run."""
    if len(first) <= 1 << 15:
        return running_max(jnp.where(first, jnp.arange(len(first), dtype=jnp.int32), 0))
    # Packing the flags into words leaves the slow running maximum one value in 32.
    lane = jnp.arange(32, dtype=jnp.uint32)[None]
    flags = pad_to(first, -(-len(first) // 32) * 32).reshape(-1, 32)
    words = (flags.astype(jnp.uint32) << lane).sum(1, dtype=jnp.uint32, keepdims=True)
    ends = 32 * jnp.arange(len(words), dtype=jnp.int32)[:, None] + 31

    def latest(bits: Array, otherwise: Array | int) -> Array:
        return jnp.where(bits > 0, ends - lax.clz(bits).astype(jnp.int32), otherwise)

    carried = shift(running_max(latest(words, 0)))
    return latest(words & ((2 << lane) - 1), carried).reshape(-1)[: len(first)]


def run_end(first: Array) -> Array:
    """For each row, the last row of its run."""
    return len(first) - 1 - run_start(shift(first, reverse=True, fill=True)[::-1])[::-1]


def widen(x: Array, like: Array) -> Array:
    """`x` with trailing axes added, to broadcast along those of `like`."""
    return x.reshape(x.shape + (1,) * (like.ndim - x.ndim))


def moved(values: Array, gap: Array, *, reverse: bool, fill: Array | float = 0) -> Array:
    """`shift` by a traced number of rows, at most n."""
    n = len(values)
    widths = [(0, n, 0) if reverse else (n, 0, 0)] + [(0, 0, 0)] * (values.ndim - 1)
    padded = lax.pad(values, jnp.asarray(fill, values.dtype), widths)
    return lax.dynamic_slice_in_dim(
        padded, gap if reverse else n - gap, n, allow_negative_indices=False
    )


def doubling(step: Callable[[T, Array], T], state: T, n: int) -> T:
    """Applies `step(state, gap)` for the gaps 1, 2, 4, ... below n."""
    return lax.fori_loop(
        0, (n - 1).bit_length(), lambda k, x: step(x, jnp.int32(1) << k.astype(jnp.int32)), state
    )


def segment_sum_before(values: Array, start: Array | None, *, reverse: bool = False) -> Array:
    """`sum_before` along the rows, within segments. `start` is the first row of each row's."""
    if start is None:
        return sum_before(values, reverse=reverse)
    n = len(values)
    depth = jnp.arange(n, dtype=jnp.int32) - start

    def reached(sums: Array, gap: Array) -> Array:
        linked = (moved(depth, gap, reverse=True) if reverse else depth) >= gap
        return jnp.where(widen(linked, sums), moved(sums, gap, reverse=reverse), 0)

    @jax.checkpoint  # Or a gradient would store the links at every gap.
    def step(sums: Array, gap: Array) -> Array:
        gap += jnp.zeros_like(deepest)  # Under `shard_map`, a vmapped `cond` needs one type.
        return lax.cond(gap < deepest, lambda x: x + reached(x, gap), lambda x: x, sums)

    deepest = depth.max()
    return doubling(step, reached(values, jnp.int32(1)), n)


def segment_total(values: Array, start: Array) -> Array:
    """For each row, the sum over its whole segment."""
    before = segment_sum_before(values, start)
    return before + values + segment_sum_before(values, start, reverse=True)
