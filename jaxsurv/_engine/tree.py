"""Sums over pairs of rows in O(n log n) time.

Rows are numbered by score. A node holds a range of them, listed by key. The range is cut into
*buckets* and the list into *chunks*. Two rows that

- share a bucket meet again in the node below;
- share only a chunk are compared directly;
- share neither meet in a table of running sums over chunks and buckets.

The last nodes are one chunk long. Every level has the same shapes, so one is compiled, and the
layout depends on no weight, so replicates share it.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurv._engine.blocks import Block, Sums, credit_sums, kernel_sums
from jaxsurv._engine.dense import add, lane_sums
from jaxsurv._engine.kernels import Kernel, Term
from jaxsurv._engine.scans import changes, pad_to, run_end, segment_sum_before, shift, sum_before
from jaxsurv._engine.sort import indices, place, take

# Bits of a chunk's size, and the most bits of a node's number of buckets.
_EXACT_BITS, _SMOOTH_BITS = (7, 7), (6, 4)


class Tree(NamedTuple):
    """The layout of a padded set of rows.

    Attributes:
        rows: (levels, bands, buckets, chunk size): the nodes of each level, end to end. A band
            is as many chunks as a node has buckets, and never straddles two nodes.
        keys: The keys of the rows in numerical order, which is the last level.
    """

    rows: Array
    keys: Array


class _Level(NamedTuple):
    """One level's rows, with the number of low bits that vary within one of its buckets."""

    rows: Array
    bits: Array

    @property
    def buckets(self) -> int:
        return self.rows.shape[1]

    @property
    def bucket(self) -> Array:
        return (self.rows >> self.bits) & ((1 << _bits(self.buckets)) - 1)

    @property
    def node(self) -> Array:
        """The node of each band."""
        return self.rows[:, 0, 0] >> (self.bits + _bits(self.buckets))

    def cell(self, slot: Array, slots: int) -> Array:
        """Each row's index in a (bands, buckets, slots) table, given its slot over all bands."""
        band, within = slot >> _bits(slots), slot & ((1 << _bits(slots)) - 1)
        return (band * self.buckets + self.bucket) * slots + within

    def tabulate(self, values: Array, cell: Array, slots: int) -> Array:
        replicates = values.shape[3:]
        table = jnp.zeros((len(self.rows) * self.buckets * slots, *replicates), values.dtype)
        table = table.at[cell].add(values, mode="promise_in_bounds", wrap_negative_indices=False)
        return table.reshape(-1, self.buckets, slots, *replicates)

    def accumulate(self, table: Array, *, reverse: bool) -> Array:
        """Sums of a table over the node's earlier slots, or its later ones; flattened."""
        sums = sum_before(table, 2, reverse=reverse)
        if len(table) > 1:
            edge = 0 if reverse else -1
            totals = sums[:, :, edge] + table[:, :, edge]
            start = self.node << self.bits - _bits(self.rows.shape[2])
            sums += segment_sum_before(totals, start, reverse=reverse)[:, :, None]
        return _flat(sums)


def _flat(x: Array) -> Array:
    return x.reshape(-1, *x.shape[3:])


def _bits(count: int) -> int:
    return (count - 1).bit_length()


def _bucket_bits(shape: tuple[int, ...]) -> Array:
    levels, _, buckets, chunk = shape
    return _bits(chunk) + _bits(buckets) * jnp.arange(levels, dtype=jnp.int32)[::-1]


def _split(level: _Level) -> Array:
    """The next level's rows: each bucket's rows together, in the same order."""
    rows, buckets = level.rows, level.buckets
    cell = level.cell(indices(len(rows) * buckets).reshape(-1, buckets, 1), buckets)
    ones = jnp.ones(rows.shape, jnp.float32 if rows.size <= 1 << 24 else jnp.int32)
    counts = level.tabulate(ones, cell, buckets)  # Floats sum faster, while they are exact.
    far = take(level.accumulate(counts, reverse=False), cell)
    near = lane_sums(
        lambda row, other: ((other[0] == row[0]) & (other[1] < row[1])).astype(jnp.uint8),
        (level.bucket.astype(jnp.uint8), lax.broadcasted_iota(jnp.uint8, rows.shape, 2)),
    )
    target = (rows >> level.bits << level.bits) + far.astype(jnp.int32) + near.astype(jnp.int32)
    return place(rows.reshape(-1), target.reshape(-1)).reshape(rows.shape)


def build(by_key: Array, key: Array, *, smooth: bool) -> Tree:
    """Lays out rows that are numbered by score, given their ranks `key` and their order by it."""
    n, (chunk_bits, most_bits) = len(key), _SMOOTH_BITS if smooth else _EXACT_BITS
    if n <= 1 << 2 * chunk_bits:
        chunk_bits = max(3, (_bits(n) + 1) // 2 + smooth)
        most_bits = chunk_bits
    elif not smooth:  # The smallest chunks that add no level.
        chunk_bits = most_bits = max(6, math.ceil(_bits(n) / math.ceil(_bits(n) / chunk_bits)))
    chunks = -(-n >> chunk_bits)
    levels = max(1, math.ceil(_bits(chunks) / most_bits))
    buckets = chunks if levels == 1 else 1 << math.ceil(_bits(chunks) / levels)
    shape = levels, -(-chunks // buckets), buckets, 1 << chunk_bits
    size = math.prod(shape[1:])
    rows = jnp.concatenate([by_key, indices(size)[n:]]).reshape(1, *shape[1:])
    if levels > 1:
        lower = lax.scan(
            lambda rows, bits: (_split(_Level(rows, bits)),) * 2, rows[0], _bucket_bits(shape)[:-1]
        )
        rows = jnp.concatenate([rows, lower[1]])
    return Tree(rows, pad_to(key, size, n))


def _sum_beyond(level: _Level, keys: Array, *, earlier: bool) -> Callable[..., Array]:
    """A function that sums values over the node's other chunks, for rows of greater key.

    With `earlier`, for rows of smaller key. Its second argument maps a table by the buckets of
    those rows to one by the buckets of the rows that read it.

    A chunk has two slots in the table: one for the rows tied with its first, one for the rest.
    A row whose key runs on into later chunks reads from the slot where that key ends.
    """
    slots, chunks = 2 * level.buckets, len(keys) * level.buckets
    node, keys = jnp.repeat(level.node, level.buckets), keys.reshape(chunks, -1)
    flip = slice(None, None, -1 if earlier else 1)
    first, node = keys[flip, -1 if earlier else 0], node[flip]

    def per_row(x: Array) -> Array:
        return x[flip, None]

    following = functools.partial(shift, reverse=True, fill=-1)
    here = per_row(indices(chunks))
    runs_on = keys == per_row(jnp.where(following(node) == node, following(first), -1))
    ends_in = per_row(following(run_end(changes(node, first))))
    write, read = (
        level.cell((2 * chunks - 1 - slot if earlier else slot).reshape(level.rows.shape), slots)
        for slot in (
            2 * here + (keys != per_row(first)).astype(jnp.int32),
            jnp.where(runs_on, 2 * ends_in, 2 * here + 1),
        )
    )

    def total(values: Array, across: Callable[[Array], Array]) -> Array:
        table = across(level.tabulate(values, write, slots))
        return take(level.accumulate(table, reverse=not earlier), read)

    return total


def _over_levels(
    tree: Tree, leaves: Block, near: Callable[[Block], Sums], far: Callable[[_Level, Block], Sums]
) -> Sums:
    """Adds up `near` within the chunks of every level, and `far` between them."""
    n, shape = len(leaves.a), tree.rows.shape[1:]
    size = len(tree.keys)
    score, group = jax.tree.map(lambda x: pad_to(x, size, x[-1]), (leaves.score, leaves.group))
    leaves = Block(tree.keys, score, pad_to(leaves.a, size), pad_to(leaves.b, size), group)

    def visit(totals: Sums, level: _Level) -> tuple[Sums, None]:
        block = jax.tree.map(lambda x: take(x, level.rows), leaves)
        block = block._replace(bucket=level.rows >> level.bits)
        order = level.rows.reshape(-1)
        found = add(near(block), far(level, block))
        return add(totals, jax.tree.map(lambda x: place(_flat(x), order), found)), None

    last = jax.tree.map(
        lambda x: x.reshape(*shape, *x.shape[1:]), leaves._replace(bucket=indices(size))
    )
    totals = jax.tree.map(_flat, near(last))
    totals = lax.scan(visit, totals, _Level(tree.rows, _bucket_bits(tree.rows.shape)))[0]
    return jax.tree.map(lambda x: x[:n], totals)


def count_sums(tree: Tree, a: Array, b: Array, both: bool) -> Sums:
    """Sums over the pairs in which the leading row has the higher number."""

    def near(block: Block) -> Sums:
        return credit_sums(Block(block.key, block.bucket, block.a, block.b), jnp.greater, both)

    def far(level: _Level, block: Block) -> Sums:
        lower = functools.partial(sum_before, axis=1)
        leading = _sum_beyond(level, block.key, earlier=False)(block.b, lower)
        if not both:
            return Sums(leading)
        higher = functools.partial(lower, reverse=True)
        return Sums(leading, _sum_beyond(level, block.key, earlier=True)(block.a, higher))

    return _over_levels(tree, Block(None, None, a, b), near, far)


def _distances(level: _Level, rows: Block, block: Block, scale: Array) -> tuple[Array, ...]:
    """The parts of a scaled difference between buckets; negative where groups differ.

    Returns:
        From each row down to its bucket's lowest score, and up to its highest; and, per band,
        from the lowest score of bucket p down to the highest of bucket q, at [p, q].
    """

    def edges(bucket: Array) -> list[Any]:
        ends = bucket << level.bits, (bucket + 1 << level.bits) - 1
        line = rows.score, rows.group
        last = len(rows.score) - 1
        return [jax.tree.map(lambda x, i=i: take(x, jnp.minimum(i, last)), line) for i in ends]

    def gap(above: Any, below: Any) -> Array:
        distance = (above[0] - below[0]) * scale
        return distance if rows.group is None else jnp.where(above[1] == below[1], distance, -1)

    low, high = edges(block.bucket)
    own = block.score, block.group
    lows, highs = edges(
        (level.node[:, None] << _bits(level.buckets)) + indices(level.buckets)[None]
    )
    between = gap(
        jax.tree.map(lambda x: x[:, :, None], lows), jax.tree.map(lambda x: x[:, None, :], highs)
    )
    ordered = np.tri(level.buckets, k=-1, dtype=bool)[None]
    return gap(own, low), gap(high, own), jnp.where(ordered, between, -1)


def smooth_sums(tree: Tree, rows: Block, kernel: Kernel, both: bool) -> Sums:
    """Sums of the kernel over all pairs, one separable term at a time."""

    def far(level: _Level, block: Block) -> Sums:
        down, up, between = _distances(level, rows, block, kernel.scale)
        later = _sum_beyond(level, block.key, earlier=False)
        earlier = _sum_beyond(level, block.key, earlier=True) if both else None

        def visit(totals: Sums, term: Term) -> tuple[Sums, None]:
            lead = term.factor(jnp.where(term.negative, up, down), 0)
            bridge = term.factor(jnp.where(term.negative, between.mT, between), 1)
            other = term.factor(jnp.where(term.negative, down, up), 2)

            def across(bridge: Array) -> Callable[[Array], Array]:
                return functools.partial(jnp.matmul, bridge, precision="highest")

            leading = lead * later(other * block.b, across(bridge))
            if earlier is None:
                return add(totals, Sums(term.value * leading)), None
            trailing = other * earlier(lead * block.a, across(bridge.mT))
            slope = term.slope * (block.a * leading - block.b * trailing)
            return add(totals, Sums(term.value * leading, term.value * trailing, slope)), None

        zero = jnp.zeros_like(down * block.a * block.b)
        return lax.scan(visit, Sums(*[zero] * (3 if both else 1)), kernel.terms())[0]

    return _over_levels(tree, rows, lambda block: kernel_sums(block, kernel, both), far)
