"""Bisection, and sums over pairs whose scores change from one block of time to the next.

No one order of the scores serves all the blocks. So each block sorts the scores of its own *leads*,
its *marks*, and every *partner* searches them for the score that it has in that block:

    marks                  0.2  0.5  0.5  0.9
    weight from there on   4    3    2    1    0

A partner at 0.5 reads 3 where its ties begin and 1 past them. The mean, 2, counts each tie as half.
Blocks are cut into *pieces* of 2^k - 1 marks, so that every search has the same k steps.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsurv._engine.arrays import xp
from jaxsurv._engine.blocks import Block, Sums
from jaxsurv._engine.dense import add
from jaxsurv._engine.ratios import bounded
from jaxsurv._engine.scans import changes, in_blocks, pad_to, run_end, sum_along, sum_before, widen
from jaxsurv._engine.sort import IN_RANGE, grouped, indices, integer_key, ranking, take
from jaxsurv._engine.tuning import by_platform, either, serial, tuning


def first_past(
    before: Callable[[Array], Array], start: Array, end: Array | int | None, most: int
) -> Array:
    """The first index from `start` at which `before` fails, or `end`. It bisects.

    `before` holds up to some index and fails from there on. No range is longer than `most`.
    Ranges of exactly 2^k - 1 need no `end`, which is faster.
    """

    def step(found: Array, stride: Array | int) -> Array:
        ahead = found + stride
        if end is None:
            return jnp.where(before(ahead - 1), ahead, found)
        passes = (ahead <= end) & before(xp.maximum(xp.minimum(ahead, end) - 1, 0))
        return xp.where(passes, ahead, found)

    strides = [1 << bit for bit in reversed(range(max(most, 1).bit_length()))]
    found = step(start, strides[0])

    def unrolled() -> Array:
        return functools.reduce(step, strides[1:], found)

    def in_loop() -> Array:  # Twice as fast on a CPU.
        return lax.fori_loop(
            1, len(strides), lambda k, x: step(x, strides[0] >> jnp.int32(k)), found
        )

    return either(serial, in_loop, unrolled) if isinstance(found, jax.core.Tracer) else unrolled()


def between(low: Array, high: Array, shares: Array) -> Array:
    """Linear interpolation, which gives equal results for equal arguments wherever it is used."""
    start, end = (bounded(x, summed=False) for x in (low * shares[0], high * shares[1]))
    return start + end  # The clip prevents a fused multiply-add, which would round differently.


def key_of(scores: Sequence[Array]) -> Array:
    """Integers in the order of some scores, which lie between -2 and 2.

    Floats are finest near 0. So the scores may be given twice, as distances from each end of their
    range, such as p and p - 1. The smaller one is used, and each has half of the integers.
    """
    if len(scores) == 1:
        return integer_key(scores[0])
    upper = scores[0] + scores[1] > 0
    key = integer_key(jnp.where(upper, scores[1], scores[0]))
    half = 1 << key.dtype.itemsize * 8 - 2
    return jnp.where(upper, key + half, key - half)


class Search(NamedTuple):
    """The pieces, and the partners that search them.

    Interpolated scores tie if only rounding parts them. A lead then has two marks, at the ends of
    the range that ties with it, and a partner earns half its weight for each mark above its score.

    Attributes:
        tables: Each (T, n): the partners' scores at T points, as `key_of` takes them.
        first, last: (n,) each partner meets the blocks from `first` up to, but not, `last`.
        leads: (pieces, size) each mark's index in `marks`, filled up with the number of marks.
        keys: (pieces, size + 1) the marks in order, filled up with the largest integer.
        past: The same shape: the place after each run of equal marks. None if leads have two.
        block, point: (pieces,) each piece's block, and the point at which it reads the tables.
        shares: (2, pieces) the weights of that point and the next; None to read it alone.
        used: How many pieces hold any marks. The shapes allow for the most that could.
    """

    tables: list[Array]
    first: Array
    last: Array
    leads: Array
    keys: Array
    past: Array | None
    block: Array
    point: Array
    shares: Array | None
    used: Array

    @classmethod
    def of(
        cls, tables: list[Array], block: Array, marks: Array, point: Array, shares: Array | None
    ) -> "Search":
        """Sorts the marks into pieces. The caller must then replace `first` and `last`.

        Args:
            block: (n,) each lead's block, and the number of blocks for a row that is no lead.
            marks: (n,) its key there. With `shares`, (2 n,): the lowest key that ties with each
                lead, and then the lowest that is above each.
            point, shares: As in the attributes, but for each block.
        """
        n, blocks = len(marks), len(point)
        size = (1 << (n // blocks).bit_length()) - 1 or 1
        order = grouped(ranking(marks).order, tiled := jnp.tile(block, n // len(block)))
        ordered, marks = take(tiled, order), take(marks, order)
        edges = starts_of(ordered, blocks + 1)
        pieces = -(-jnp.diff(edges) // size)
        ends, piece = pieces.cumsum(dtype=jnp.int32), indices(blocks + n // size)
        # Each piece's own block, and from that its range of the sorted marks.
        own = first_past(lambda k: take(ends, k) <= piece, 0 * piece, blocks - 1, blocks)
        start = take(edges, own) + (piece - take(ends - pieces, own)) * size
        end = jnp.minimum(start + size, take(edges, own + 1))[:, None]
        place = start[:, None] + indices(size + 1)[None]
        filled, place, past = place < end, jnp.minimum(place, n - 1), None
        if shares is None:
            past = take(run_end(changes(ordered, marks)), place) + 1
            past = jnp.minimum(past, end) - start[:, None]
        leads = jnp.where(filled, take(order, place), n)[:, :-1]
        keys = jnp.where(filled, take(marks, place), jnp.iinfo(marks.dtype).max)
        reading = take(point, own), None if shares is None else shares[:, own]
        return cls(tables, block, block, leads, keys, past, own, *reading, ends[-1])


def starts_of(ascending: Array, count: int) -> Array:
    """How many of some sorted integers are below each of 0 to `count` - 1."""
    wanted, n = indices(count), len(ascending)
    return first_past(lambda row: take(ascending, row) < wanted, 0 * wanted, n, n)


def _sums_up_to(place: Array, values: Array, size: int) -> Array:
    """For each of `size` places, the sum of the values at or before it."""

    def scattered() -> Array:
        found = jnp.zeros(size + 1, values.dtype).at[place].add(values, **IN_RANGE)
        return sum_before(found[:-1], inclusive=True)

    def in_order() -> Array:  # A GPU scatters floats in no fixed order.
        order = grouped(None, place)
        sums = sum_before(jnp.append(take(values, order), 0))
        return take(sums, starts_of(take(place, order), size + 1)[1:])

    return either(serial, scattered, in_order)


def search_sums(search: Search, rows: Block, _: None, both: bool) -> Sums:
    """For `pair_sum`, where partners weigh `a` and leads `b`. A higher lead earns 1, a tie 1/2."""
    (pieces, size), n = search.leads.shape, len(rows.a)
    # A lead earns half its weight for a partner below it, and half for one that is not above it.
    halves = jnp.concatenate([rows.b / 2] * (1 if search.shares is None else 2))
    marks = len(halves)
    weights = take(pad_to(halves, marks + 1), pad_to(search.leads, size + 1, marks, axis=1))
    above = sum_along(weights, 1, reverse=True) + weights

    def with_tiles(width: int) -> Sums:
        """Takes the partners in tiles of `width`, and skips end tiles that miss the block."""
        first, last = (in_blocks(x, width) for x in (search.first, search.last))
        tables = [pad_to(x, first.size, axis=1).reshape(len(x), -1, width) for x in search.tables]
        a = in_blocks(rows.a, width)
        earliest, latest = jnp.where(first < last, first, pieces).min(1), last.max(1)

        def of_piece(piece: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
            block, point = search.block[piece], search.point[piece]
            keys, higher = search.keys[piece], above[piece]

            def read(table: Array, tile: Array) -> Array:
                if search.shares is None:
                    return table[point, tile]
                following = table[jnp.minimum(point + 1, len(table) - 1), tile]
                before, after = search.shares[:, piece]  # The marks allow for any rounding.
                return table[point, tile] * before + following * after

            def of_tile(tile: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
                key = key_of([read(x, tile) for x in tables])
                limit = key + (search.past is None)
                places = [first_past(lambda k: take(keys, k) < limit, 0 * first[0], None, size)]
                if search.past is not None:
                    (low,), past = places, search.past[piece]
                    places.append(jnp.where(take(keys, low) == key, take(past, low), low))
                meets = (first[tile] <= block) & (block < last[tile])
                credit = add(*(take(higher, x) for x in places))
                credit = sums[0][tile] + jnp.where(widen(meets, credit), credit, 0)
                found = lax.dynamic_update_index_in_dim(sums[0], credit, tile, 0)
                if not both:
                    return found, sums[1]
                # A mark gets half the weight of each partner whose search ended at or before it.
                half = jnp.tile(jnp.where(meets, a[tile] / 2, 0), len(places))
                return found, sums[1] + _sums_up_to(jnp.concatenate(places), half, size)

            start = sums[0], sums[1][piece]
            if len(first) == 1:
                found, own = of_tile(jnp.int32(0), start)
            else:
                tiles = (earliest <= block) & (block < latest)
                end = jnp.where(tiles, indices(len(tiles)) + 1, 0).max()
                found, own = lax.fori_loop(jnp.int32(tiles.argmax()), end, of_tile, start)
            return found, lax.dynamic_update_index_in_dim(sums[1], own, piece, 0)

        zeros = jnp.zeros_like(a), jnp.zeros_like(search.leads, a.dtype)
        count = pieces if len(first) == 1 else search.used  # A GPU would wait to read `used`.
        leading, trailing = lax.fori_loop(0, count, of_piece, zeros)
        leading = lax.collapse(leading, 0, 2)[:n]
        if not both:
            return Sums(leading)
        trailing = jnp.zeros_like(halves).at[search.leads].set(trailing, mode="drop")
        return Sums(leading, trailing.reshape(-1, n).sum(0))

    tile = max(tuning().scan_elements, size + 1)
    return by_platform(lambda platform: min(n, tile) if platform.serial else n, with_tiles)
