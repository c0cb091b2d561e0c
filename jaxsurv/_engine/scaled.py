"""Sums of weight * exp(score) that neither overflow nor underflow, whatever the scores' range."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsurv._engine.scans import doubling, moved, pad_to, run_end, shift
from jaxsurv._engine.sort import indices

_LANES = 16


def _lowest(like: Array) -> Any:
    return jnp.finfo(like.dtype).min / 2


class Scaled(NamedTuple):
    """The numbers factor * exp(top). Derivatives flow through `factor` alone."""

    top: Array
    factor: Array

    @classmethod
    def of(cls, score: Array, weight: Array, rate: Array | float = 1) -> "Scaled":
        top = lax.stop_gradient(score)
        return cls(top, weight * jnp.exp(rate * (score - top)))

    def only(self, keep: Array) -> "Scaled":
        return Scaled(jnp.where(keep, self.top, _lowest(self.top)), jnp.where(keep, self.factor, 0))

    def plus(self, other: "Scaled", rate: Array | float = 1) -> "Scaled":
        top = jnp.maximum(self.top, other.top)
        parts = [x.factor * jnp.exp(rate * (x.top - top)) for x in (self, other)]
        return Scaled(top, parts[0] + parts[1])


def _by_doubling(terms: Scaled, depth: Array, rate: Array | float) -> Scaled:
    def step(sums: Scaled, gap: Array) -> Scaled:
        behind = Scaled(*(moved(x, gap, reverse=False) for x in sums))
        return sums.plus(behind.only(depth >= gap), rate)

    return doubling(step, terms, len(depth))


def _in_lanes(terms: Scaled, depth: Array, rate: Array | float) -> Scaled:
    """Walks all blocks of rows side by side, then adds what comes from earlier blocks."""
    n = len(depth)
    if n <= _LANES**3:
        return _by_doubling(terms, depth, rate)
    blocks = -(-n // _LANES)
    terms, depth = jax.tree.map(
        lambda x: pad_to(x, blocks * _LANES).reshape(blocks, _LANES).T, (terms, depth)
    )

    def step(sums: Scaled, lane: tuple[Scaled, Array]) -> tuple[Scaled, Scaled]:
        sums = lane[0].plus(sums.only(lane[1] > 0), rate)
        return sums, sums

    nothing = Scaled(terms.top[0], terms.factor[0]).only(jnp.asarray(False))
    totals, within = lax.scan(step, nothing, (terms, depth))
    behind = Scaled(*(shift(x)[None] for x in _by_doubling(totals, depth[-1] // _LANES, rate)))
    sums = within.plus(behind.only(depth > indices(_LANES)[:, None]), rate)
    return Scaled(*(x.T.reshape(-1)[:n] for x in sums))


def running_sum(terms: Scaled, start: Array | None = None, *, rate: Array | float = 1) -> Scaled:
    """Sums up to and including each row, within the segment that begins at its `start`."""
    row = indices(len(terms.top))
    return _in_lanes(terms, row if start is None else row - start, rate)


def sum_after(terms: Scaled, start: Array | None) -> Scaled:
    """Sums over the later rows of each row's segment."""
    row = indices(len(terms.top))
    depth = row if start is None else (run_end(row == start) - row)[::-1]
    sums = _in_lanes(Scaled(*(x[::-1] for x in terms)), depth, 1)
    return Scaled(*(x[::-1] for x in Scaled(*map(shift, sums)).only(depth > 0)))


def covering_sum(terms: Scaled, partner: Array) -> Scaled:
    """For each position, the sum over the intervals that have it strictly inside.

    An interval runs from a position to its `partner`, and has its term at both ends. It is the
    union of at most two aligned blocks of each power of two, each the sibling of a block that
    holds one of its ends. Nothing is subtracted, so a huge term cannot swamp a sum that lacks it.
    """
    n = len(partner)
    levels = (n - 1).bit_length()
    here = indices(n)

    @jax.checkpoint
    def siblings(terms: Scaled, level: Array) -> Scaled:
        inward = ((here >> level) & 1 == 0) == (partner > here)
        return terms.only(inward & ((here ^ partner) >> (level + 1) > 0))

    sums = None
    for level in reversed(range(levels)):
        blocks = 2 * -(-n >> (level + 1))
        top, factor = siblings(terms, jnp.int32(level))
        top = pad_to(top, blocks << level, _lowest(top)).reshape(blocks, -1)
        factor = pad_to(factor, blocks << level).reshape(blocks, -1)
        highest = top.max(1)
        block = Scaled(highest, (factor * jnp.exp(top - highest[:, None])).sum(1))
        block = Scaled(*(x.reshape(-1, 2)[:, ::-1].reshape(-1) for x in block))
        if sums is not None:
            block = block.plus(Scaled(*(jnp.repeat(x, 2)[:blocks] for x in sums)))
        sums = block
    assert sums is not None
    return Scaled(*(x[:n] for x in sums))
