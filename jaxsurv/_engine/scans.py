"""Running sums that stay accurate in float32.

None of them carries one accumulator along the rows or subtracts one sum from another, so errors
grow with log n, an empty sum is exactly zero, and the same holds for their derivatives.
"""

import functools
import operator

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_BLOCK = 32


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
    if n <= 2 * _BLOCK:
        earlier = np.tri(n, k=-1, dtype=values.dtype)
        lanes = values.reshape(-1, n, int(np.prod(inner)))
        sums = jnp.einsum(
            "ij,ajb->aib", earlier.T if reverse else earlier, lanes, precision="highest"
        )
        return sums.reshape(values.shape)
    count = -(-n // _BLOCK)
    blocks = pad_to(values, count * _BLOCK, axis=axis).reshape(*outer, count, _BLOCK, *inner)
    within = sum_before(blocks, axis + 1, reverse=reverse)
    edge = functools.partial(lax.index_in_dim, index=0 if reverse else _BLOCK - 1, axis=axis + 1)
    sums = within + sum_before(edge(within) + edge(blocks), axis, reverse=reverse)
    return lax.slice_in_dim(sums.reshape(*outer, -1, *inner), 0, n, axis=axis)


def changes(*keys: Array) -> Array:
    """True at the first row of each run of equal keys."""
    differs = functools.reduce(operator.or_, (key[1:] != key[:-1] for key in keys))
    return jnp.concatenate([jnp.ones(1, bool), differs])


def run_start(first: Array) -> Array:
    """For each row, the first row of its run."""
    # Packing the flags into words leaves the slow running maximum one value in 32.
    lane = jnp.arange(32, dtype=jnp.uint32)
    flags = pad_to(first, -(-len(first) // 32) * 32).reshape(-1, 32)
    words = (flags.astype(jnp.uint32) << lane).sum(1, dtype=jnp.uint32, keepdims=True)
    ends = 32 * jnp.arange(len(words), dtype=jnp.int32)[:, None] + 31

    def latest(bits: Array, otherwise: Array | int) -> Array:
        return jnp.where(bits > 0, ends - lax.clz(bits).astype(jnp.int32), otherwise)

    carried = shift(lax.cummax(latest(words, 0)))
    return latest(words & ((2 << lane[None]) - 1), carried).reshape(-1)[: len(first)]


def run_end(first: Array) -> Array:
    """For each row, the last row of its run."""
    return len(first) - 1 - run_start(shift(first, reverse=True, fill=True)[::-1])[::-1]


def segment_sum_before(values: Array, segment: Array | None, *, reverse: bool = False) -> Array:
    """`sum_before` along the rows, starting anew in each run of the sorted labels `segment`."""
    if segment is None:
        return sum_before(values, reverse=reverse)
    n = len(values)
    row = jnp.arange(n, dtype=jnp.int32)

    def linked(gap: Array) -> Array:
        inside = row + gap < n if reverse else row >= gap
        same = inside & (jnp.roll(segment, -gap if reverse else gap) == segment)
        return same.reshape(n, *(1,) * (values.ndim - 1))

    def add(sums: Array, gap: Array) -> tuple[Array, Array]:
        reached = jnp.where(linked(gap), jnp.roll(sums, -gap if reverse else gap, 0), 0)
        return sums + reached, linked(2 * gap).any()

    def double(state: tuple[Array, Array], gap: Array) -> tuple[tuple[Array, Array], None]:
        return lax.cond(state[1], add, lambda *_: state, state[0], gap), None

    adjacent = linked(jnp.int32(1))
    state = jnp.where(adjacent, shift(values, reverse=reverse), 0), adjacent.any()
    return lax.scan(double, state, 1 << np.arange((n - 1).bit_length(), dtype=np.int32))[0][0]


def segment_total(values: Array, segment: Array) -> Array:
    """For each row, the sum over its whole run of the sorted labels `segment`."""
    before = segment_sum_before(values, segment)
    return before + values + segment_sum_before(values, segment, reverse=True)
