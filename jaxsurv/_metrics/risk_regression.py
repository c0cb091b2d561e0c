"""Regression of the risk by a horizon with a complementary log-log link, and splines for it."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurv._core.newton import inverted, minimise, product, uncorrelated, with_derivative
from jaxsurv._engine.arrays import Column, positions, xp
from jaxsurv._engine.ratios import divide
from jaxsurv._engine.scans import running_max, shift, sum_before
from jaxsurv._engine.sort import lookup, permuted

LEAST_SQUARES = "least squares with a complementary log-log link"
_FLAT = 1e-5  # With less curvature than this, the data do not determine a coefficient.


def log_log(probability: Column) -> Array:
    """log(-log(1 - p)), the log of the cumulative hazard. It is infinite at 0 and 1."""
    inside = (probability > 0) & (probability < 1)
    finite = xp.log(-xp.log1p(-xp.where(inside, probability, 0.5)))
    return xp.where(inside, finite, xp.where(probability > 0, np.inf, -np.inf))


def risk_of(log_hazard: Array) -> Array:
    """Undoes `log_log`."""
    return -jnp.expm1(-_hazard(log_hazard))


def _hazard(log_hazard: Array) -> Array:
    return jnp.exp(jnp.minimum(log_hazard, 5))  # The risk is 1 by then, in any precision.


def log_log_of_mean(total: Array, weight: Array) -> Array:
    """A finite point to start a fit from."""
    return lax.stop_gradient(log_log(jnp.clip(divide(total, weight), 1e-7, 1 - 1e-7)))


def fit_risk(
    covariates: Array, start: Array, cases: Array, seen: Array, weights: Array
) -> tuple[Array, Array]:
    """The least-squares fit of `risk_of(start + a constant + covariates @ beta)` to the outcomes.

    Args:
        covariates: (n, p). They may be collinear.
        cases: (n,) each row's weight as a case; and `seen`, as a case or a control.
        weights: (n,) case weights. A row with 0 gets no meaningful fit.

    Returns:
        Each row's fit on the scale of `log_log`, with a first derivative in the arguments; and
        whether the coefficients are finite. If not, the fitted risks are near their limit.
    """
    x = jnp.concatenate([jnp.ones_like(weights)[None], uncorrelated(covariates, weights)])
    hazard = _hazard(start)
    # In this unit the curvature is about 1 at the start, so `_FLAT` suits any risks and weights.
    unit = lax.stop_gradient((seen * (hazard * jnp.exp(-hazard)) ** 2).sum())
    cases, seen = divide(cases, unit), divide(seen, unit)

    def expansion(beta: Array) -> tuple[Array, Array, Array]:
        """Half the squared error, less a constant, and its first two derivatives."""
        linear = start + (beta[:, None] * x).sum(0)
        hazard, risk = _hazard(linear), risk_of(linear)
        rate, excess = hazard * jnp.exp(-hazard), seen * risk - cases
        bend = seen * rate**2 + excess * rate * (1 - hazard)
        error = ((excess - cases) * risk).sum() / 2
        return error, product(x, excess * rate), product(x * bend[None], x.T)

    # A long step could land where every risk is 0 or 1, and the error is flat.
    zero = jnp.zeros_like(x[:, 0] * start[0] * cases[0])
    found, _ = minimise(expansion, zero, turns=100, flat=_FLAT, longest=2, convex=False)
    beta, settled = found.beta + found.step, abs(found.step).max() < 0.01
    _, gradient, curvature = expansion(beta)
    step = -product(inverted(lax.stop_gradient(curvature), _FLAT, convex=False)[0], gradient)
    beta = with_derivative(beta, jnp.where(settled, step, 0))
    determined = (found.sizes > _FLAT).sum() == (x != 0).any(1).sum()
    return start + (beta[:, None] * x).sum(0), settled & determined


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
    both = jnp.stack([weights, distinct])
    usual, spare = jax.vmap(lambda x: quantiles(ascending, x, shares))(both)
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
