"""Weighted quantiles, and restricted cubic splines with their knots at some."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurv._engine.arrays import positions
from jaxsurv._engine.ratios import divide
from jaxsurv._engine.scans import running_max, shift, sum_before
from jaxsurv._engine.sort import lookup, permuted

# By the number of knots, the share of rows outside each end knot, as Harrell recommends.
OUTER_SHARES = {3: 0.1, 4: 0.05, 5: 0.05, 6: 0.05, 7: 0.025}


def quantiles(ascending: Array, weights: Array, shares: np.ndarray) -> Array:
    """Quantiles of sorted values, interpolated as NumPy and R do by default.

    The smallest positive weight stands for one row, so the weights' scale does not matter.
    """
    weights = lax.stop_gradient(weights)
    least = jnp.where(weights > 0, weights, weights.max()).min()
    copies = sum_before(divide(weights, jnp.maximum(least, 1e-9 * weights.max())), inclusive=True)
    place = (copies[-1] - 1) * shares.astype(weights.dtype)
    below = jnp.floor(place)
    # The row that holds the middle of each of the two nearest copies; failing that, the last.
    wanted, row = jnp.concatenate([below, below + 1]) + 0.5, positions(weights)
    holds = (copies[None] > wanted[:, None]) & (weights > 0)[None]
    last = jnp.where(weights > 0, row, 0).max()
    low, high = lookup(ascending, jnp.where(holds, row[None], last).min(1)).reshape(2, -1)
    return low + (high - low) * (place - below)


def _knots(ascending: Array, weights: Array, count: int) -> Array:
    """At quantiles of the rows; or if two of those are equal, of the distinct values."""
    shares = np.linspace(OUTER_SHARES[count], 1 - OUTER_SHARES[count], count)
    lowest = float(jnp.finfo(ascending.dtype).min)
    earlier = shift(running_max(jnp.where(weights > 0, ascending, lowest)), fill=lowest)
    distinct = ((weights > 0) & (ascending > earlier)).astype(weights.dtype)
    usual, spare = jax.vmap(lambda x: quantiles(ascending, x, shares))(
        jnp.stack([weights, distinct])
    )
    return jnp.where((usual[1:] > usual[:-1]).all(), usual, spare)


def spline_basis(x: Array, order: Array, weights: Array, count: int) -> Array:
    """(n, count - 1) columns that, with a constant, span the splines of `x`. `order` sorts it."""
    knots = _knots(permuted(x, order), permuted(weights, order), count)
    past = jnp.maximum(x[None] - knots[:, None], 0)
    inner, outer = past[:-1], past[-1:]
    # This is (inner**3 - outer**3) over the knots' distance, with no cubes left to cancel.
    covered = jnp.minimum(divide(inner, (knots[-1] - knots[:-1])[:, None]), 1)
    cubics = covered * (inner**2 + inner * outer + outer**2)
    return jnp.concatenate([x[None], cubics[:-1] - cubics[-1:]]).T
