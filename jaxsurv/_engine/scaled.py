"""Sums of weight * exp(score) that neither overflow nor underflow, whatever the scores' range."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsurv._engine.scans import pad_to, shift
from jaxsurv._engine.sort import indices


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


def running_sum(
    terms: Scaled, segment: Array | None = None, *, reverse: bool = False, rate: Array | float = 1
) -> Scaled:
    """Sums up to and including each row, within runs of the sorted labels `segment`."""

    def join(before: tuple[Scaled, Any], after: tuple[Scaled, Any]) -> tuple[Scaled, Any]:
        carried = before[0] if segment is None else before[0].only(before[1] == after[1])
        return carried.plus(after[0], rate), after[1]

    return lax.associative_scan(join, (terms, segment), reverse=reverse)[0]


def running_sum_before(terms: Scaled, segment: Array | None, *, reverse: bool = False) -> Scaled:
    """`running_sum` without each row's own term."""
    sums = running_sum(terms, segment, reverse=reverse)
    moved = Scaled(*(shift(x, reverse=reverse) for x in sums))
    labels = jnp.zeros(len(sums.top), jnp.int32) if segment is None else segment
    return moved.only(shift(labels, reverse=reverse, fill=-1) == labels)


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
