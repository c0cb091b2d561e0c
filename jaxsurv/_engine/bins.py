"""Quantile bins."""

import jax.numpy as jnp
from jax import Array, lax

from jaxsurv._engine.ratios import divide
from jaxsurv._engine.runs import Runs
from jaxsurv._engine.scans import sum_before
from jaxsurv._engine.sort import Ranking, indices, place, take


def quantile_bins(score: Ranking, weights: Array, count: int) -> Array:
    """(count, n) membership of bins of about equal weight. Ties go together, by their midpoint."""
    weights = take(lax.stop_gradient(weights), score.order)
    ties, below = Runs.of(None, score.start), sum_before(weights)
    middle = (ties.first(below) + ties.last(below + weights)) / 2
    bin_of = jnp.minimum(divide(middle * count, weights.sum()).astype(jnp.int32), count - 1)
    return place(bin_of, score.order)[None] == indices(count)[:, None]
