"""Searching sorted values, and sums over pairs whose scores change from block to block."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsurv._engine.arrays import namespace
from jaxsurv._engine.blocks import Block, Sums
from jaxsurv._engine.ratios import bounded
from jaxsurv._engine.scans import (
    changes,
    in_blocks,
    pad_to,
    run_end,
    sum_along,
    sum_before,
    widen,
)
from jaxsurv._engine.sort import IN_RANGE, grouped, indices, ranking, take
from jaxsurv._engine.tuning import by_platform, either, serial, tuning


def first_past(
    before: Callable[[Array], Array], start: Array, end: Array | int, most: int
) -> Array:
    """The first index from `start` at which `before` fails, or `end`. It bisects.

    `before` holds up to some index and fails from there on. No range is longer than `most`.
    """

    def step(found: Array, stride: Array | int) -> Array:
        ahead = found + stride
        xp = namespace(ahead, end)
        passes = (ahead <= end) & before(xp.maximum(xp.minimum(ahead, end) - 1, 0))
        return namespace(passes).where(passes, ahead, found)

    strides = [1 << bit for bit in reversed(range(max(most, 1).bit_length()))]
    found = step(start, strides[0])

    def unrolled() -> Array:
        return functools.reduce(step, strides[1:], found)

    def in_loop() -> Array:  # Twice as fast on a CPU.
        return lax.fori_loop(
            1, len(strides), lambda k, x: step(x, strides[0] >> jnp.int32(k)), found
        )

    return either(serial, in_loop, unrolled) if isinstance(found, jax.core.Tracer) else unrolled()


def between(low: Array, high: Array, fraction: Array) -> Array:
    """Linear interpolation, which gives equal results for equal arguments wherever it is used."""
    return low + bounded((high - low) * fraction, summed=False)  # Never a fused product.


class Search(NamedTuple):
    """Leads in pieces of one size, and the partners that search each piece for their own score.

    A piece lies within one block, and all the scores are read afresh for it.

    Attributes:
        table: (T, n) the partners' scores at T points.
        first: (n,) the first block that each partner meets.
        last: (n,) the block after its last.
        leads: (pieces, size) each piece's rows by increasing score, filled up with n.
        scores: (pieces, size + 1) their scores, filled up with infinity.
        past: The same shape: where the run of equal scores ends.
        block: (pieces,) each piece's block.
        point: (pieces,) the point at which the table is read.
        fraction: (pieces,) how far to go on towards the next point; None for no way.
        used: How many pieces are in use.
    """

    table: Array
    first: Array
    last: Array
    leads: Array
    scores: Array
    past: Array
    block: Array
    point: Array
    fraction: Array | None
    used: Array

    @classmethod
    def of(
        cls, table: Array, block: Array, score: Array, point: Array, fraction: Array | None
    ) -> "Search":
        """Without `first` and `last`.

        Args:
            block: (n,) each lead's block, and the number of blocks for a row that is no lead.
            score: (n,) its score there.
            point: For each block, like `fraction`.
        """
        n, blocks = len(block), len(point)
        size = (1 << (n // blocks).bit_length()) - 1 or 1
        order = grouped(ranking(score).order, block)
        block, score = take(block, order), take(score, order)
        edges = starts_of(block, blocks + 1)
        pieces = -(-jnp.diff(edges) // size)
        ends, piece = pieces.cumsum(dtype=jnp.int32), indices(blocks + n // size)
        own = first_past(lambda k: take(ends, k) <= piece, 0 * piece, blocks - 1, blocks)
        start = take(edges, own) + (piece - take(ends - pieces, own)) * size
        end = jnp.minimum(start + size, take(edges, own + 1))[:, None]
        place = start[:, None] + indices(size + 1)[None]
        filled, place = place < end, jnp.minimum(place, n - 1)
        past = jnp.minimum(take(run_end(changes(block, score)), place) + 1, end) - start[:, None]
        leads = jnp.where(filled, take(order, place), n)[:, :-1]
        scores = jnp.where(filled, take(score, place), jnp.inf)
        reading = take(point, own), None if fraction is None else take(fraction, own)
        return cls(table, block, block, leads, scores, past, own, *reading, ends[-1])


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
    weights = take(pad_to(rows.b, n + 1), pad_to(search.leads, size + 1, n, axis=1))
    above = sum_along(weights, 1, reverse=True) + weights

    def with_tiles(width: int) -> Sums:
        """A serial device takes a few partners at a time, and skips those that play no part."""
        first, last = (in_blocks(x, width) for x in (search.first, search.last))
        table, a = pad_to(search.table, first.size, axis=1), in_blocks(rows.a, width)
        table = table.reshape(len(table), -1, width)
        earliest, latest = jnp.where(first < last, first, pieces).min(1), last.max(1)

        def of_piece(piece: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
            block, point, scores = search.block[piece], search.point[piece], search.scores[piece]
            past, higher = search.past[piece], above[piece]

            def of_tile(tile: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
                score = table[point, tile]
                if search.fraction is not None:
                    following = table[jnp.minimum(point + 1, len(table) - 1), tile]
                    score = between(score, following, search.fraction[piece])
                low = first_past(lambda k: take(scores, k) < score, 0 * first[0], size, size)
                high = jnp.where(take(scores, low) == score, take(past, low), low)
                meets = (first[tile] <= block) & (block < last[tile])
                credit = (take(higher, low) + take(higher, high)) / 2
                credit = sums[0][tile] + jnp.where(widen(meets, credit), credit, 0)
                found = lax.dynamic_update_index_in_dim(sums[0], credit, tile, 0)
                if not both:
                    return found, sums[1]
                half = jnp.tile(jnp.where(meets, a[tile] / 2, 0), 2)
                return found, sums[1] + _sums_up_to(jnp.concatenate([low, high]), half, size)

            start = sums[0], sums[1][piece]
            if len(first) == 1:
                found, own = of_tile(jnp.int32(0), start)
            else:
                tiles = (earliest <= block) & (block < latest)
                end = jnp.where(tiles, indices(len(tiles)) + 1, 0).max()
                found, own = lax.fori_loop(jnp.int32(tiles.argmax()), end, of_tile, start)
            return found, lax.dynamic_update_index_in_dim(sums[1], own, piece, 0)

        zeros = jnp.zeros_like(a), jnp.zeros_like(search.scores[:, 1:])
        count = pieces if len(first) == 1 else search.used
        leading, trailing = lax.fori_loop(0, count, of_piece, zeros)
        leading = lax.collapse(leading, 0, 2)[:n]
        if not both:
            return Sums(leading)
        return Sums(leading, jnp.zeros_like(rows.b).at[search.leads].set(trailing, mode="drop"))

    tile = max(tuning().scan_elements, size + 1)
    return by_platform(lambda platform: min(n, tile) if platform.serial else n, with_tiles)
