"""Quantile bins, and sums by bin."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._engine.arrays import constant, on_host, xp
from jaxsurv._engine.runs import Runs
from jaxsurv._engine.scans import sum_before
from jaxsurv._engine.sort import IN_RANGE, Ranking, indices, place, take
from jaxsurv._engine.tuning import either, serial

_BLOCK = 256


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
