"""Sorted rows cut into runs of equal keys or into quantile bins, and sums over those."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._engine.arrays import constant, on_host, xp
from jaxsurv._engine.scans import changes, run_end, run_start, sum_before, tangent_sums, widen
from jaxsurv._engine.sort import IN_RANGE, Ranking, indices, place, take
from jaxsurv._engine.tuning import either, serial

_BLOCK = 256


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


def quantile_bins(score: Ranking, weights: Array, count: int) -> Array:
    """Each row's bin, out of `count` of about equal weight. Ties go together, by their midpoint."""
    weights = take(constant(weights), score.order).astype(float)
    edges, ties = sum_before(xp.pad(weights, (0, 1))), Runs.of(None, score.start)
    middle = (take(edges, ties.start) + take(edges[1:], ties.end)) / 2
    # A midpoint that is on an edge goes above it, however the weights' scale has rounded it.
    slack = 1 + 4 * float(np.finfo(np.float32).eps)
    bins = (middle * (count * slack) / xp.where(edges[-1] > 0, edges[-1], 1)).astype(np.int32)
    return place(xp.minimum(bins, count - 1), score.order)


def sums_by(label: Array, values: Array, count: int) -> Array:
    """The sum of the values with each label, from 0 to `count` - 1."""

    if on_host(label, values):
        return xp.bincount(label, values, count)

    def scattered() -> Array:
        block = max(_BLOCK, count)  # Each has its own sums, as a long accumulator would drift.
        table = jnp.zeros(-(-len(label) // block) * count, values.dtype)
        cell = indices(len(label)) // block * count + label
        return table.at[cell].add(values, **IN_RANGE).reshape(-1, count).sum(0)

    def masked() -> Array:
        return jnp.where(label[None] == indices(count)[:, None], values[None], 0).sum(1)

    return either(serial, scattered, masked)
