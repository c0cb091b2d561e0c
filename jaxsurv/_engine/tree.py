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

from jaxsurv._engine.arrays import namespace, on_host, positions
from jaxsurv._engine.batches import even_batch
from jaxsurv._engine.blocks import Block, Sums, credit_sums, kernel_sums
from jaxsurv._engine.dense import add, lane_sums
from jaxsurv._engine.kernels import Kernel, Term
from jaxsurv._engine.scans import changes, pad_to, run_end, run_start, shift, sum_along, sum_before
from jaxsurv._engine.sort import IN_RANGE, grouped, indices, place, take
from jaxsurv._engine.tuning import by_platform, either, serial, tuning


class Ties(NamedTuple):
    """How equal keys run on from each chunk into the later ones, or back into the earlier ones.

    A chunk has two slots in the table, so that the rows tied with the one at its near edge (its
    first, looking towards later chunks) can be passed over by rows with that same key.

    Attributes:
        edge: The key at the chunk's near edge.
        next_edge: That of the next chunk in the node, or -1.
        past: The slot of the last rows that have the key `next_edge`.
    """

    edge: Array
    next_edge: Array
    past: Array


class Level(NamedTuple):
    """The nodes of one level, end to end; or all the levels, stacked.

    Attributes:
        rows: (bands, buckets, chunk size). A band is as many chunks as a node has buckets, and
            never straddles two nodes.
        bits: The number of low bits that vary within one of its buckets.
    """

    rows: Array
    bits: Array
    later: Ties | None = None
    earlier: Ties | None = None

    @property
    def buckets(self) -> int:
        return self.rows.shape[1]

    @property
    def bucket(self) -> Array:
        return (self.rows >> self.bits) & ((1 << _bits(self.buckets)) - 1)

    @property
    def chunk(self) -> Array:
        return indices(len(self.rows) * self.buckets).reshape(-1, self.buckets, 1)

    @property
    def node(self) -> Array:
        """The node of each band."""
        return indices(len(self.rows)) >> (self.bits - _bits(self.rows.shape[2]))

    def cell(self, slot: Array, slots: int) -> Array:
        """Each row's index in a (bands, buckets, slots) table, given its slot over all bands."""
        band, within = slot >> _bits(slots), slot & ((1 << _bits(slots)) - 1)
        return (band * self.buckets + self.bucket) * slots + within

    def accumulate(self, table: Array, *, reverse: bool) -> Array:
        """Sums of a table over the node's earlier slots, or its later ones; flattened."""
        sums = sum_along(table, 2, reverse=reverse)
        if len(table) > 1:
            edge = 0 if reverse else -1
            totals = sums[:, :, edge] + table[:, :, edge]
            sums += sum_before(totals, self.node, reverse=reverse)[:, :, None]
        return _flat(sums)


class Tree(NamedTuple):
    """The layout of a padded set of rows.

    Attributes:
        keys: The keys of the rows in numerical order, in which they form the last chunks.
    """

    levels: Level
    keys: Array


def _flat(x: Array) -> Array:
    return x.reshape(-1, *x.shape[3:])


def _bits(count: int) -> int:
    return (count - 1).bit_length()


def _scattered(level: Level, cell: Array, values: Array, halves: int = 2) -> Array:
    """The (bands, buckets, slots) sums of the values by cell, with `halves` slots to a chunk."""
    shape, replicates = (len(level.rows), level.buckets, halves * level.buckets), values.shape[3:]
    table = jnp.zeros((math.prod(shape), *replicates), values.dtype)
    return table.at[cell].add(values, **IN_RANGE).reshape(*shape, *replicates)


def _multiplied(level: Level, cell: Array, values: Array) -> Array:
    """The same by products, which unlike a scatter add in a fixed order on any device."""
    kind = 2 * level.bucket + (cell & 1)
    member = kind[:, :, None] == indices(2 * level.buckets)[None, None, :, None]
    table = jnp.einsum(
        "bckr,bcr...->bck...", member.astype(values.dtype), values, precision="highest"
    )
    by_bucket = table.reshape(*table.shape[:2], -1, 2, *values.shape[3:]).swapaxes(1, 2)
    return lax.collapse(by_bucket, 2, 4)


def _split(level: Level) -> Array:
    """The next level's rows: each bucket's rows together, in the same order."""
    rows = level.rows
    cell = level.cell(level.chunk, level.buckets)
    ones = jnp.ones(rows.shape, jnp.float32 if rows.size <= 1 << 24 else jnp.int32)
    counts = _scattered(level, cell, ones, 1)  # Floats sum faster, while they are exact.
    far = take(level.accumulate(counts, reverse=False), cell).astype(jnp.int32)
    near = lane_sums(
        lambda row, other: ((other[0] == row[0]) & (other[1] < row[1])).astype(jnp.uint8),
        (level.bucket.astype(jnp.uint8), lax.broadcasted_iota(jnp.uint8, rows.shape, 2)),
    )
    target = (rows >> level.bits << level.bits) + far + near.astype(jnp.int32)
    return place(rows.reshape(-1), target.reshape(-1)).reshape(rows.shape)


def _by_splitting(top: Array, bits: Array) -> Array:
    """The rows of the lower levels, given the bits of the levels above them."""
    return lax.scan(lambda rows, bits: (_split(Level(rows, bits)),) * 2, top, bits)[1]


def _by_sorting(top: Array, bits: Array) -> Array:
    rows = top.reshape(-1)
    if on_host(rows):
        return namespace(rows).stack(
            [take(rows, grouped(None, rows >> k)).reshape(top.shape) for k in bits]
        )
    return jnp.stack([lax.sort((rows >> k, rows), num_keys=1)[1].reshape(top.shape) for k in bits])


def _ties(rows: Array, bits: Array, keys: Array, *, earlier: bool) -> Ties:
    """The `Ties` of all the levels, whose chunks are taken end to end."""
    xp, (_, bands, buckets, size) = namespace(rows), rows.shape
    edge = take(keys, rows[..., -1 if earlier else 0].reshape(-1))
    node = positions(rows[0])[None] >> (bits[:, None] - _bits(size))
    node = xp.repeat((node + bands * positions(rows)[:, None]).reshape(-1), buckets)
    of_next = functools.partial(shift, reverse=not earlier, fill=-1)
    first = changes(node, edge)
    chunk = (run_start if earlier else run_end)(first) % (bands * buckets)
    next_edge = xp.where(of_next(node) == node, of_next(edge), -1)
    parts = edge, next_edge, of_next(2 * chunk + int(earlier))
    return Ties(*(x.reshape(*rows.shape[:3], 1) for x in parts))


def _shape(n: int, smooth: bool) -> tuple[int, int, int, int]:
    """The numbers of levels, of bands, of buckets, and of rows in a chunk."""
    chunk_bits, most_bits = tuning().smooth_tree if smooth else tuning().exact_tree
    if n <= 1 << 2 * chunk_bits:
        chunk_bits = max(3, (_bits(n) + 1) // 2 + smooth)
        most_bits = chunk_bits
    elif not smooth:  # Smaller chunks, if they add no level.
        fewest = math.ceil(_bits(n) / math.ceil(_bits(n) / chunk_bits))
        chunk_bits = most_bits = max(3, chunk_bits - 1, fewest)
    chunks = -(-n >> chunk_bits)
    levels = max(1, math.ceil(_bits(chunks) / most_bits))
    buckets = chunks if levels == 1 else 1 << math.ceil(_bits(chunks) / levels)
    return levels, -(-chunks // buckets), buckets, 1 << chunk_bits


def build(by_key: Array, key: Array, *, smooth: bool) -> Tree:
    """Lays out rows that are numbered by score, given their ranks `key` and their order by it."""
    n, xp = len(key), namespace(by_key, key)
    count, *shape = _shape(n, smooth)
    extra = xp.arange(n, math.prod(shape), dtype=np.int32)
    bits = _bits(shape[2]) + _bits(shape[1]) * xp.arange(count - 1, -1, -1, dtype=np.int32)
    rows = xp.concatenate([by_key, extra]).reshape(1, *shape)
    keys = xp.concatenate([key, xp.full_like(extra, n)])
    if count > 1:
        top = rows[0], bits[:-1]
        lower = (
            _by_sorting(*top) if on_host(rows) else either(serial, _by_splitting, _by_sorting, *top)
        )
        rows = xp.concatenate([rows, lower])
    later, earlier = (_ties(rows, bits, keys, earlier=x) for x in (False, True))
    return Tree(Level(rows, bits, later, earlier), keys)


def _sum_beyond(level: Level, keys: Array, *, earlier: bool) -> Callable[..., Array]:
    """A function that sums values over the node's other chunks, for rows of greater key.

    With `earlier`, for rows of smaller key. Its second argument maps a table by the buckets of
    those rows to one by the buckets of the rows that read it.
    """
    ties = level.earlier if earlier else level.later
    assert ties is not None
    cell = functools.partial(level.cell, slots=2 * level.buckets)
    write = cell(2 * level.chunk + ((keys == ties.edge) == earlier).astype(jnp.int32))
    own = 2 * level.chunk + (0 if earlier else 1)
    read = cell(jnp.where(keys == ties.next_edge, ties.past, own))

    def total(values: Array, across: Callable[[Array], Array]) -> Array:
        whole = jnp.issubdtype(values.dtype, jnp.integer)  # These add up alike in any order.
        table = either(lambda p: p.serial or whole, _scattered, _multiplied, level, write, values)
        return take(level.accumulate(across(table), reverse=not earlier), read)

    return total


def _over_levels(
    tree: Tree, leaves: Block, near: Callable[[Block], Sums], far: Callable[[Level, Block], Sums]
) -> Sums:
    """Adds up `near` within the chunks of every level, and `far` between them."""
    n, shape = len(leaves.a), tree.levels.rows.shape[1:]
    size = len(tree.keys)
    score, group = jax.tree.map(lambda x: pad_to(x, size, x[-1]), (leaves.score, leaves.group))
    leaves = Block(tree.keys, score, pad_to(leaves.a, size), pad_to(leaves.b, size), group)

    def visit(totals: Sums, level: Level) -> tuple[Sums, None]:
        block = jax.tree.map(lambda x: take(x, level.rows), leaves)
        block = block._replace(bucket=level.rows >> level.bits)

        def added(total: Array, found: Array) -> Array:
            return total.at[level.rows].add(found, unique_indices=True, **IN_RANGE)

        return jax.tree.map(added, totals, add(near(block), far(level, block))), None

    last = jax.tree.map(
        lambda x: x.reshape(*shape, *x.shape[1:]), leaves._replace(bucket=indices(size))
    )
    totals = lax.scan(visit, jax.tree.map(_flat, near(last)), tree.levels)[0]
    return jax.tree.map(lambda x: x[:n], totals)


def count_sums(tree: Tree, a: Array, b: Array, both: bool) -> Sums:
    """Sums over the pairs in which the leading row has the higher number."""

    def near(block: Block) -> Sums:
        return credit_sums(Block(block.key, block.bucket, block.a, block.b), jnp.greater, both)

    def far(level: Level, block: Block) -> Sums:
        def side(values: Array, earlier: bool) -> Array:
            across = functools.partial(sum_along, axis=1, reverse=earlier)
            return _sum_beyond(level, block.key, earlier=earlier)(values, across)

        return Sums(side(block.b, False), side(block.a, True) if both else None)

    return _over_levels(tree, Block(None, None, a, b), near, far)


def _distances(level: Level, rows: Block, block: Block, scale: Array) -> tuple[Array, ...]:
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


def _over_terms(function: Callable[[Term], Sums], terms: Term, zero: Sums) -> Sums:
    """The sum of `function` over the terms: one by one on a serial device, else many at once."""

    def in_batches(size: int) -> Sums:
        if size == 1:
            return lax.scan(lambda found, term: (add(found, function(term)), None), zero, terms)[0]

        def visit(found: Sums, batch: Term) -> tuple[Sums, None]:
            return add(found, jax.tree.map(lambda x: x.sum(0), jax.vmap(function)(batch))), None

        batches = (np.pad(x, (0, -len(x) % size)).reshape(-1, size) for x in terms)
        return lax.scan(visit, zero, Term(*batches))[0]

    function = jax.jit(function)  # Traced once for both platforms.
    most = even_batch(len(terms.rate), 2 * tuning().most_elements // zero.leading.size)
    return by_platform(lambda platform: 1 if platform.serial else most, in_batches)


def smooth_sums(tree: Tree, rows: Block, kernel: Kernel, both: bool) -> Sums:
    """Sums of the kernel over all pairs, as a sum of separable terms."""

    def far(level: Level, block: Block) -> Sums:
        down, up, between = _distances(level, rows, block, kernel.scale)
        later = _sum_beyond(level, block.key, earlier=False)
        earlier = _sum_beyond(level, block.key, earlier=True) if both else None

        def across(bridge: Array) -> Callable[[Array], Array]:
            return functools.partial(jnp.matmul, bridge, precision="highest")

        def of_term(term: Term) -> Sums:
            lead = term.factor(jnp.where(term.negative, up, down), 0)
            bridge = term.factor(jnp.where(term.negative, between.mT, between), 1)
            other = term.factor(jnp.where(term.negative, down, up), 2)
            leading = lead * later(other * block.b, across(bridge))
            if earlier is None:
                return Sums(term.value * leading)
            trailing = other * earlier(lead * block.a, across(bridge.mT))
            slope = term.slope * (block.a * leading - block.b * trailing)
            return Sums(term.value * leading, term.value * trailing, slope)

        zero = jnp.zeros_like(down * block.a * block.b)
        return _over_terms(of_term, kernel.terms(), Sums(*[zero] * (3 if both else 1)))

    return _over_levels(tree, rows, lambda block: kernel_sums(block, kernel, both), far)
