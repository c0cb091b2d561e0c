"""Sorted rows cut into runs of equal keys, and sums over those runs."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxsurv._engine.arrays import on_host
from jaxsurv._engine.scans import changes, run_end, run_start, sum_before, tangent_sums, widen
from jaxsurv._engine.sort import indices, take


def spread(values: Array, edge: Array, reverse: bool) -> Array:
    """The value at `edge`, which is the first row of each row's run, or with `reverse` its last."""
    return take(values, edge) if on_host(values, edge) else _spread(values, edge, reverse)


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def _spread(values: Array, edge: Array, reverse: bool) -> Array:
    return take(values, edge)


@_spread.defjvp
def _spread_jvp(reverse: bool, primals: Any, tangents: Any) -> tuple[Array, Array]:
    # As a gather, reverse mode would add up a long run one row at a time, and lose digits.
    values, edge = primals
    alone = jnp.where(widen(edge == indices(len(edge)), values), tangents[0], 0)
    return spread(values, edge, reverse), tangent_sums(alone, edge, reverse=reverse)


class Runs(NamedTuple):
    """Sorted rows, cut into segments and each segment into runs of equal keys.

    Attributes:
        segment: A label for each row's segment, or None if there is one segment.
        start: The first row of each row's run.
        end: The last row of its run.
    """

    segment: Array | None
    start: Array
    end: Array

    @classmethod
    def of(cls, segment: Array | None, key: Array) -> "Runs":
        """Without segments, `key` must be a `Ranking.start`."""
        if segment is None:
            return cls(None, key, run_end(changes(key)))
        first = changes(segment, key)
        return cls(segment, run_start(first), run_end(first))

    def first(self, values: Array) -> Array:
        """For each row, the value at the first row of its run."""
        return spread(values, self.start, False)

    def last(self, values: Array) -> Array:
        return spread(values, self.end, True)

    def later(self, values: Array) -> Array:
        """For each row, the sum over the segment's later runs."""
        return self.last(sum_before(values, self.segment, reverse=True))

    def earlier(self, values: Array) -> Array:
        return self.first(sum_before(values, self.segment))
