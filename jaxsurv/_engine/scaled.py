"""Sums of weight * exp(score) that neither overflow nor underflow, whatever the scores' range."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsurv._engine.scans import in_blocks, running_max, shift, sum_before
from jaxsurv._engine.sort import indices
from jaxsurv._engine.tuning import by_platform


def _lowest(like: Array) -> Any:
    return jnp.finfo(like.dtype).min / 2


class Scaled(NamedTuple):
    """The numbers factor * exp(top). Derivatives flow through `factor` alone."""

    top: Array
    factor: Array

    @classmethod
    def of(cls, score: Array, weight: Array) -> "Scaled":
        top = lax.stop_gradient(score)
        return cls(top, weight * jnp.exp(score - top))

    def only(self, keep: Array) -> "Scaled":
        return Scaled(jnp.where(keep, self.top, _lowest(self.top)), jnp.where(keep, self.factor, 0))

    def relative_to(self, top: Array) -> Array:
        """The factor that goes with another `top`, which must not be lower where it matters."""
        return self.factor * jnp.exp(jnp.minimum(self.top - top, 0))

    def plus(self, other: "Scaled") -> "Scaled":
        top = jnp.maximum(self.top, other.top)
        return Scaled(top, self.relative_to(top) + other.relative_to(top))


def running_sum(terms: Scaled, segment: Array | None = None, *, reverse: bool = False) -> Scaled:
    """Sums up to and including each row within its segment, or with `reverse` from it on."""
    top = running_max(terms.top, segment, reverse=reverse)
    factor = sum_before(terms.relative_to(top), segment, reverse=reverse, inclusive=True, level=top)
    return Scaled(top, factor)


def sum_after(terms: Scaled, segment: Array | None) -> Scaled:
    """Sums over the later rows of each row's segment."""
    following = functools.partial(shift, reverse=True)
    segments = jnp.zeros(len(terms.top), jnp.int32) if segment is None else segment
    sums = Scaled(*map(following, running_sum(terms, segment, reverse=True)))
    return sums.only(following(segments, fill=-1) == segments)


def _masked_sum(terms: Scaled, keep: Array) -> Scaled:
    """Sums along the last axis of the terms that are kept. Each sum has its own `top`."""
    top = jnp.where(keep, terms.top, _lowest(terms.top)).max(-1, keepdims=True)
    return Scaled(top.squeeze(-1), jnp.where(keep, terms.relative_to(top), 0).sum(-1))


def covering_sum(terms: Scaled, partner: Array) -> Scaled:
    """For each position, the sum over the intervals that have it strictly inside.

    An interval runs from a position to its `partner`, and has its term at both ends. Positions are
    grouped into blocks, those into larger blocks, and so on. An interval is a union of whole
    blocks, each a sibling of one that holds one of its ends. Nothing is subtracted, so a huge term
    cannot swamp a sum that lacks it.
    """
    n = len(partner)

    @functools.partial(jax.checkpoint, static_argnums=(1, 2))  # Or a gradient stores every mask.
    def siblings(terms: Scaled, size: int, radix: int) -> Scaled:
        """For each block of `size`, the sum over the intervals that cover it but not its parent."""
        span = min(size * radix, n)
        own, other = (lax.div(x, jnp.int32(size)) for x in (indices(n), partner))
        # An interval with both ends in one parent would be met twice, so its upper end is skipped.
        counts = (own < other) | (own // radix != other // radix)
        ends = jnp.minimum(own, other), jnp.where(counts, jnp.maximum(own, other), 0)
        low, high, *parts = (in_blocks(x, span)[:, None] for x in (*ends, *terms))
        block = indices(len(low) * radix).reshape(-1, radix, 1)
        sums = _masked_sum(Scaled(*parts), (low < block) & (block < high))
        return Scaled(*(x.reshape(-1)[: -(-n // size)] for x in sums))

    def in_radix(radix: int) -> Scaled:
        sizes = [1]
        while sizes[-1] * radix < n:
            sizes.append(sizes[-1] * radix)
        sums = siblings(terms, sizes.pop(), radix)
        for size in reversed(sizes):
            found = siblings(terms, size, radix)
            sums = found.plus(Scaled(*(jnp.repeat(x, radix)[: len(found.top)] for x in sums)))
        return sums

    return by_platform(lambda platform: platform.radix, in_radix)
