"""Sums over pairs of rows in O(n log n) time.

Rows are numbered by score, and a row leads those of greater key. A *node* holds a range of the
numbers, listed by key. The range is cut into *buckets*, and the list into *chunks*. Here are eight
rows, with `|` between chunks and `||` between nodes:

    level 0    5 0 |  6 7 |  1 3 |  4 2     buckets 0-3 and 4-7
    level 1    0 1 |  3 2 || 5 6 |  7 4     buckets 0-1 and 2-3; 4-5 and 6-7
    leaves     0 1 || 2 3 || 4 5 || 6 7     one chunk each, compared directly

Two rows of a node that

- share a bucket (5 and 4) are left to the next level, where that bucket is a node;
- share only a chunk (5 and 0) are compared directly;
- share neither (5 and 1) are never visited. Their buckets tell which has the higher score and
  their chunks which leads, so their weights can be added up in a table. With weights of 1:

    level 0       in each chunk     in the later chunks
    bucket 0-3    1  0  2  1        3  3  1  0
    bucket 4-7    1  2  0  1        3  1  1  0

Row 5 is in the first chunk, and reads that it leads 3 rows of lower buckets beyond it: 1, 3 and 2.
Every level has the same shapes, so one is compiled. No weight moves a row, so replicates share the
layout.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurv._engine.arrays import namespace, on_host, positions, xp
from jaxsurv._engine.batches import even_batch
from jaxsurv._engine.blocks import Block, Sums, credit_sums, kernel_sums
from jaxsurv._engine.dense import add, lane_sums
from jaxsurv._engine.kernels import Kernel, Term
from jaxsurv._engine.scans import changes, pad_to, run_end, run_start, shift, sum_along, sum_before
from jaxsurv._engine.sort import IN_RANGE, grouped, indices, place, take
from jaxsurv._engine.tuning import by_platform, either, serial, tuning


class Ties(NamedTuple):
    """Keeps a row from leading the rows of later chunks that have its own key.

    A chunk has two *slots* in the table: one for the rows tied with its first, and one for the
    rest. A row sums the slots after its own chunk's, or after `past` if its key is `next_edge`.
    For sums over earlier chunks, all of this is mirrored.

    Attributes:
        edge: Each chunk's first key.
        next_edge: That of the next chunk in the node, or -1.
        past: The last slot that holds the key `next_edge`.
    """

    edge: Array
    next_edge: Array
    past: Array


class Level(NamedTuple):
    """The nodes of one level, end to end; or all the levels, stacked.

    Attributes:
        rows: (bands, chunks, chunk size). A *band* is as many chunks as a node has buckets, so
            all levels have this shape. A node is a whole number of bands.
        bits: A bucket is 2^bits row numbers.
        later, earlier: The `Ties` in each direction.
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
        """Each row's bucket, counted within its node."""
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
    """The levels, and each row's key by its number. Rows of weight 0 fill up the last band."""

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
    """The same table by a matrix product, as a GPU's scatter adds floats in no fixed order."""
    kind = 2 * level.bucket + (cell & 1)
    member = kind[:, :, None] == indices(2 * level.buckets)[None, None, :, None]
    table = jnp.einsum(
        "bckr,bcr...->bck...", member.astype(values.dtype), values, precision="highest"
    )
    by_bucket = table.reshape(*table.shape[:2], -1, 2, *values.shape[3:]).swapaxes(1, 2)
    return lax.collapse(by_bucket, 2, 4)


def _split(level: Level) -> Array:
    """The next level: each row moves to its bucket's start, plus the count of those before it."""
    rows = level.rows
    cell = level.cell(level.chunk, level.buckets)
    ones = jnp.ones(rows.shape, jnp.float32 if rows.size <= 1 << 24 else jnp.int32)
    counts = _scattered(level, cell, ones, 1)  # Floats sum faster, while they are exact.
    in_earlier_chunks = take(level.accumulate(counts, reverse=False), cell).astype(jnp.int32)
    in_own_chunk = lane_sums(
        lambda row, other: ((other[0] == row[0]) & (other[1] < row[1])).astype(jnp.uint8),
        (level.bucket.astype(jnp.uint8), lax.broadcasted_iota(jnp.uint8, rows.shape, 2)),
    )
    target = (rows >> level.bits << level.bits) + in_earlier_chunks + in_own_chunk.astype(jnp.int32)
    return place(rows.reshape(-1), target.reshape(-1)).reshape(rows.shape)


def _lower_levels(top: Array, bits: Array) -> Array:
    """The rows of each lower level: the top's, stably sorted by bucket in the level above."""
    rows = top.reshape(-1)
    if on_host(rows):
        return xp.stack([take(rows, grouped(None, rows >> k)).reshape(top.shape) for k in bits])

    def by_splitting() -> Array:
        return lax.scan(lambda above, k: (_split(Level(above, k)),) * 2, top, bits)[1]

    def by_sorting() -> Array:
        levels = (lax.sort((rows >> k, rows), num_keys=1)[1] for k in bits)
        return jnp.stack([x.reshape(top.shape) for x in levels])

    return either(serial, by_splitting, by_sorting)


def _ties(rows: Array, bits: Array, keys: Array, *, earlier: bool) -> Ties:
    """The `Ties` of all the levels, whose chunks are taken end to end."""
    _, bands, buckets, size = rows.shape
    edge = take(keys, rows[..., -1 if earlier else 0].reshape(-1))
    node = positions(rows[0])[None] >> (bits[:, None] - _bits(size))
    node = xp.repeat((node + bands * positions(rows)[:, None]).reshape(-1), buckets)
    of_next = functools.partial(shift, reverse=not earlier, fill=-1)
    # The farthest chunk of the node with the same key at its edge, counted within its level.
    chunk = (run_start if earlier else run_end)(changes(node, edge)) % (bands * buckets)
    next_edge = xp.where(of_next(node) == node, of_next(edge), -1)
    parts = edge, next_edge, of_next(2 * chunk + int(earlier))
    return Ties(*(x.reshape(*rows.shape[:3], 1) for x in parts))


def _shape(n: int, smooth: bool) -> tuple[int, int, int, int]:
    """The numbers of levels, of bands, of buckets, and of rows in a chunk."""
    chunk_bits, most_bits = tuning().smooth_tree if smooth else tuning().exact_tree
    if n <= 1 << 2 * chunk_bits:  # One level will do, with chunks of about sqrt(n) rows.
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
    n, arange = len(key), namespace(by_key, key).arange
    count, *shape = _shape(n, smooth)
    extra = arange(n, math.prod(shape), dtype=np.int32)
    bits = _bits(shape[2]) + _bits(shape[1]) * arange(count - 1, -1, -1, dtype=np.int32)
    rows = xp.concatenate([by_key, extra]).reshape(1, *shape)
    keys = xp.concatenate([key, xp.full_like(extra, n)])
    if count > 1:
        rows = xp.concatenate([rows, _lower_levels(rows[0], bits[:-1])])
    later, earlier = (_ties(rows, bits, keys, earlier=x) for x in (False, True))
    return Tree(Level(rows, bits, later, earlier), keys)


def _sum_beyond(level: Level, keys: Array, *, earlier: bool) -> Callable[..., Array]:
    """Gives `total(values, across)`: each row's sum over the rows it leads in later chunks.

    With `earlier`, over its leaders in earlier chunks. `across` combines the table's buckets
    into what a row of each bucket earns from them all.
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
    """Adds up `near` in the leaves and in every level's chunks, and `far` between chunks."""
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

    last = leaves._replace(bucket=indices(size))  # In a leaf, each row is its own bucket.
    last = jax.tree.map(lambda x: x.reshape(*shape, *x.shape[1:]), last)
    totals = lax.scan(visit, jax.tree.map(_flat, near(last)), tree.levels)[0]
    return jax.tree.map(lambda x: x[:n], totals)


def count_sums(tree: Tree, a: Array, b: Array, both: bool) -> Sums:
    """Sums over the pairs in which the leading row has the higher number."""

    def near(block: Block) -> Sums:  # With buckets as scores, rows that share one earn nothing.
        return credit_sums(Block(block.key, block.bucket, block.a, block.b), jnp.greater, both)

    def far(level: Level, block: Block) -> Sums:
        def side(values: Array, earlier: bool) -> Array:
            across = functools.partial(sum_along, axis=1, reverse=earlier)
            return _sum_beyond(level, block.key, earlier=earlier)(values, across)

        return Sums(side(block.b, False), side(block.a, True) if both else None)

    return _over_levels(tree, Block(None, None, a, b), near, far)


def _distances(level: Level, rows: Block, block: Block, scale: Array) -> tuple[Array, ...]:
    """Three parts that add up to the scaled distance from a row to one in a lower bucket.

    Returns:
        From each row down to its bucket's lowest score, and up to its highest; and at [band, p, q],
        from the lowest of bucket p down to the highest of q. -1 marks what is not paired.
    """

    def at(row: Array) -> Any:
        line = rows.score, rows.group
        return jax.tree.map(lambda x: take(x, jnp.minimum(row, len(x) - 1)), line)

    def gap(above: Any, below: Any) -> Array:
        distance = (above[0] - below[0]) * scale
        return distance if rows.group is None else jnp.where(above[1] == below[1], distance, -1)

    def ends(bucket: Array) -> tuple[Any, Any]:
        return at(bucket << level.bits), at((bucket + 1 << level.bits) - 1)

    own, (low, high) = (block.score, block.group), ends(block.bucket)
    lows, highs = ends((level.node[:, None] << _bits(level.buckets)) + indices(level.buckets)[None])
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
    """Sums of the kernel. Each of its terms is a product of a factor for each of `_distances`.

    So a row enters the table times its own factor, a matrix of factors (the bridge) takes the sums
    from bucket to bucket, and the row that reads them multiplies by its own factor.
    """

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
